"""The verdict on lines such as real clusters give: other drivers, mixed rails and stale files."""

from collections.abc import Callable
from typing import Any

from mesh.clusters import causes_in, line, pair_line
from mesh.test_merge import merge, report_of
from tools.harness import Case, Done, main

NODES = 6
# It may change the members of a line, given its type, its node and its rail.
Change = Callable[[str, int, int, dict[str, Any]], None]


def cluster(links: list[int], change: Change = lambda *_: None) -> list[str]:
    """A healthy one with a rail for each link rate, which has run --bw and an incast."""
    lines = []
    for node in range(NODES):
        own: list[tuple[str, int, dict[str, Any]]] = [("start", 0, {})]
        for rail, gbps in enumerate(links):
            port: dict[str, Any] = {"device": f"nic{rail}", "port": 1}
            own.append(("nic", rail, {**port, "address": f"10.{rail}.0.{node}", "link_gbps": gbps}))
            for peer in set(range(NODES)) - {node}:
                pair = {"peer": peer, "to_address": f"10.{rail}.0.{peer}", "gbps": 0.97 * gbps}
                own.append(("pair", rail, pair))
            flow = {"step": 0, "pattern": "incast", "to_index": (node + 1) % NODES, "seconds": 2}
            flow |= {"gbps": 0.95 * gbps, "writing_seconds": 2, "outcome": "ok"}
            own.append(("load", rail, flow))
            port |= {"counts_retransmissions": True, "seconds": 3, "outcome": "ok"}
            own.append(("port", rail, {**port, "counters": {"tx_prio3_pause": 9}}))
        own.append(("end", 0, {"lines": len(own) + 1}))
        for kind, rail, members in own:
            members |= {"time": 1.8e9, "run": "today"}
            change(kind, node, rail, members)
            if kind == "pair":
                peer = members.pop("peer")
                lines.append(pair_line(node, peer, NODES, len(links), rail, **members))
            else:
                lines.append(line(kind, node, NODES, len(links), rail=rail, **members))
    return lines


def with_port(**changes: Any) -> list[str]:
    """The line with the counters of n2 has those changes."""

    def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
        if (kind, node) == ("port", 2):
            members |= changes

    return cluster([400], change)


class RailsOfDifferentSpeeds(Case):
    def test_each_is_compared_with_its_like(self) -> None:
        done = merge(cluster([400, 400, 200]), "--strict")
        self.check(done, 0, "mesh: ok", "on links of 400 Gb/s", "on links of 200 Gb/s")
        self.check(done, 0, "warning: not all rails have links of 400 Gb/s: rail 2 at 200 Gb/s")

    def with_pings(self, latency_us: Callable[[int, int, int], float]) -> list[str]:
        """A 400G rail and a 100G rail, with that latency for a node, its peer and their rail."""

        def change(kind: str, node: int, rail: int, members: dict[str, Any]) -> None:
            if kind == "pair":
                us = latency_us(node, members["peer"], rail)
                members |= {"latency_us": us, "max_latency_us": us}

        return cluster([400, 100], change)

    def test_a_large_ping_may_take_longer_on_the_slower_rail(self) -> None:
        done = merge(self.with_pings(lambda _node, _peer, rail: [180, 694][rail]), "--strict")
        self.check(done, 0, "mesh: ok", "694.00 us for a ping on links of 100 Gb/s")

    def test_a_rail_may_not_be_slower_than_its_link_rate_explains(self) -> None:
        for pings, slow_rail in [([8, 200], 1), ([180, 2000], 1), ([200, 8], 0)]:
            report = report_of(self.with_pings(lambda _node, _peer, rail: pings[rail]))
            self.assertEqual(causes_in(report), {("rail", (), slow_rail)}, pings)

    def test_a_nic_with_slow_pings_is_compared_with_its_own_rail(self) -> None:
        def latency_us(node: int, peer: int, rail: int) -> float:
            return [180, 694][rail] * (3.5 if (4, rail) in [(node, 1), (peer, 1)] else 1)

        report = report_of(self.with_pings(latency_us))
        self.assertEqual(causes_in(report), {("nic", ("n4",), 1)})
        self.assertIn("where 694.0 us is typical", report["suspects"][0]["why"])

    def test_one_of_unknown_rate_must_keep_up_with_the_others(self) -> None:
        def change(kind: str, _node: int, rail: int, members: dict[str, Any]) -> None:
            if (kind, rail) == ("nic", 1):
                members["link_gbps"] = 0

        self.check(merge(cluster([100, 10], change), "--strict"), 1, "suspect: rail 1")
        self.check(merge(cluster([100, 100], change), "--strict"), 0, "mesh: ok")

    def test_a_link_rate_that_the_probes_have_exceeded_is_not_believed(self) -> None:
        def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
            if kind == "nic" and node < 2:
                members["link_gbps"] = 100

        self.check(merge(cluster([400], change), "--strict"), 0, "mesh: ok")

    def test_a_slow_rail_does_not_hide_a_dead_nic_on_it(self) -> None:
        def change(kind: str, node: int, rail: int, members: dict[str, Any]) -> None:
            if kind == "pair" and rail == 1:
                members["latency_us"] = members["max_latency_us"] = 200
                if 4 in (node, members["peer"]):
                    members |= {"outcome": "timeout", "message": "no answer"}

        causes = causes_in(report_of(cluster([400, 400], change)))
        self.assertEqual(causes, {("nic", ("n4",), 1), ("rail", (), 1)})

    def test_a_slow_nic_on_the_slow_rail_is_found(self) -> None:
        def change(kind: str, node: int, rail: int, members: dict[str, Any]) -> None:
            if kind == "pair" and rail == 2 and 4 in (node, members["peer"]):
                members["gbps"] = 100

        report = report_of(cluster([400, 400, 200], change))
        self.assertEqual(causes_in(report), {("nic", ("n4",), 2)})
        self.assertRegex(report["suspects"][0]["why"], r"where 194\S* Gb/s is typical")


def with_nics(worse_nodes: int, worse: dict[str, Any]) -> list[str]:
    """The NICs of so many nodes have those changes."""

    def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
        if kind == "pair" and "link_gbps" in worse:
            del members["gbps"]
        if kind == "nic":
            members |= {"mtu": 4096, "pcie_gts": 32, "pcie_lanes": 16}
            members |= {"best_pcie_gts": 32, "best_pcie_lanes": 16}
            members |= worse if node < worse_nodes else {}

    return cluster([400], change)


class ManyDegradedNics(Case):
    def test_they_are_named_and_not_the_healthy_ones(self) -> None:
        for worse in ({"pcie_lanes": 8}, {"pcie_gts": 16}, {"mtu": 1024}, {"link_gbps": 200}):
            for count in range(1, 5):
                suspects = report_of(with_nics(count, worse))["suspects"]
                self.assertEqual(
                    [each["node"] for each in suspects], [f"n{i}" for i in range(count)], worse
                )

    def test_the_only_better_one_is_no_suspect_but_the_others_are(self) -> None:
        done = merge(with_nics(NODES - 1, {"mtu": 1024}))
        self.check(done, 0, "with 1 suspect", "the MTU of 5 NICs is 1024, where that of n5 is 4096")
        self.assertNotIn("suspect: node", done.stdout)

    def test_older_cards_are_no_suspects_if_they_can_fill_their_ports(self) -> None:
        def older_cards(count: int, gbps: int) -> Done:
            def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
                if kind == "nic":
                    members["pcie_gts"] = members["best_pcie_gts"] = 16 if node < count else 32
                    members["pcie_lanes"] = members["best_pcie_lanes"] = 16

            return merge(cluster([gbps], change), "--strict")

        for count in (1, 4, 5):
            self.check(older_cards(count, 200), 0, "mesh: ok")
        self.check(older_cards(1, 400), 1, "suspect: node n0", "its PCIe link is 16 GT/s x16")

    def test_cards_that_are_all_below_their_best_get_a_warning(self) -> None:
        done = merge(with_nics(NODES, {"pcie_lanes": 4}), "--strict")
        self.check(done, 0, "warning: the PCIe link is below what the card can do on n0, n1")


def with_slow_pairs(
    is_slow: Callable[[int, int], bool], figures: dict[str, Any], **nic: Any
) -> Any:
    """The report on a cluster of three switches, where those pairs have those figures."""

    def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
        if kind == "pair" and is_slow(node, members["peer"]):
            members |= figures
        if kind == "nic":
            members |= nic or {"switch": f"leaf{node // 2}"}

    return report_of(cluster([400], change))


class MostPairsAreSlow(Case):
    FIGURES: list[dict[str, Any]] = [{"gbps": 200}, {"latency_us": 200, "max_latency_us": 210}]

    def test_the_slow_nodes_are_named(self) -> None:
        for figures in self.FIGURES:
            for count, link_gbps in [(3, 400), (4, 400), (4, 0)]:
                report = with_slow_pairs(
                    lambda node, peer: min(node, peer) < count, figures, link_gbps=link_gbps
                )
                nodes = {("node", (f"n{node}",), None) for node in range(count)}
                self.assertEqual(causes_in(report), nodes, (figures, link_gbps))

    def test_the_links_between_the_switches_are_named(self) -> None:
        for figures in self.FIGURES:
            report = with_slow_pairs(lambda node, peer: node // 2 != peer // 2, figures)
            self.assertEqual(causes_in(report), {("uplink", (), None)}, figures)

    def test_two_lucky_pings_of_a_noisy_run_make_no_outliers(self) -> None:
        lucky = {(0, 1), (2, 3)}
        report = with_slow_pairs(lambda *pair: pair not in lucky, self.FIGURES[1])
        self.assertEqual(report["counts"]["outlier"], 0)

    def test_a_few_pairs_near_the_links_rate_do_not_excuse_the_rest(self) -> None:
        def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
            if kind == "pair":
                members["gbps"] = 310 if node == 0 else 250

        (suspect,) = report_of(cluster([400], change))["suspects"]
        self.assertEqual(suspect["causes"], ["below-link-rate"])


def noisy(rates: bool, slow_node: int | None) -> list[str]:
    """Its pings take 15 to 177 us, or its rates are 300 to 390 Gb/s."""

    def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
        if kind != "pair":
            return
        noise = (7 * node + 3 * members["peer"]) % 10
        is_slow = slow_node in (node, members["peer"])
        if rates:
            members["gbps"] = 200 if is_slow else 300 + 10 * noise
        else:
            members["latency_us"] = members["max_latency_us"] = 15 + 2 * noise**2 + 800 * is_slow

    return cluster([400], change)


class NoisyRuns(Case):
    def test_a_node_that_is_worse_than_all_the_noise_is_named(self) -> None:
        for rates in (True, False):
            self.assertEqual(causes_in(report_of(noisy(rates, 2))), {("node", ("n2",), None)})

    def test_the_noise_alone_passes_and_a_wide_margin_is_said(self) -> None:
        self.check(merge(noisy(True, None), "--strict"), 0, "mesh: ok")
        self.check(merge(noisy(False, None), "--strict"), 0, "the pings vary so much that only")


class UnderLoad(Case):
    def with_flows(self, gbps: int, pausing_us: int, pattern: str) -> Any:
        """The report on a 400G switch whose flows all have that rate, in a step of 2 s."""

        def change(kind: str, _node: int, _rail: int, members: dict[str, Any]) -> None:
            if kind == "nic":
                members["switch"] = "leaf0"
            if kind == "load":
                counters = {"tx_prio3_pause": 9, "tx_prio3_pause_duration": pausing_us}
                members |= {"pattern": pattern, "gbps": gbps, "counters": counters}

        return report_of(cluster([400], change), "--strict")

    def test_a_low_rate_everywhere_is_told_apart_by_the_receivers_pauses(self) -> None:
        for gbps, pausing_us, pattern, causes in [
            (200, 400_000, "incast", ["slow-receiver"]),
            (200, 400_000, "local", ["slow-receiver"]),
            (200, 100, "local", ["below-link-rate"]),
            (200, 100, "incast", []),
            (350, 400_000, "local", []),
        ]:
            report = self.with_flows(gbps, pausing_us, pattern)
            found = [cause for suspect in report["suspects"] for cause in suspect["causes"]]
            self.assertEqual((found, report["ok"]), (causes, not causes), (gbps, pausing_us))

    def test_losses_around_one_nic_are_not_put_down_to_pfc_though_no_nic_was_paused(self) -> None:
        def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
            if kind == "nic":
                members["counts_pauses"] = True
            if kind == "load" and node != 2:
                members |= {"to_index": 2, "gbps": 76, "counters": {"roce_adp_retrans": 3}}

        (suspect,) = report_of(cluster([400], change))["suspects"]
        self.assertEqual((suspect["node"], suspect["causes"]), ("n2", ["loss-under-load"]))


class Counters(Case):
    def test_each_drivers_errors_of_the_link_name_their_nic(self) -> None:
        for name in (
            "rx_fcs_err_frames",
            "link_down_events",
            "rx_crc_errors.nic",
            "link_down_events_phy",
            "rx_pcs_symbol_err_phy",
        ):
            done = merge(with_port(counters={name: 5000}), "--strict")
            self.check(done, 1, "suspect: node n2", f"errors during the run: {name} +5000")

    def test_each_drivers_pauses_show_a_storm(self) -> None:
        for counters in (
            {"tx_prio3_pause_duration": 2_000_000},
            {"tx_pause_storm_warning_events": 1},
            {"pfc_pri3_tx_duration_us": 2_000_000, "tx_pfc_ena_frames_pri3": 90_000},
        ):
            (suspect,) = report_of(with_port(counters=counters))["suspects"]
            self.assertEqual((suspect["node"], suspect["causes"]), ("n2", ["pause-storm"]))

    def test_many_pauses_that_are_not_timed_are_no_storm_while_the_nic_answers(self) -> None:
        self.check(merge(with_port(counters={"tx_priority_3_xoff.nic": 90_000}), "--strict"), 0)

    def test_a_strict_run_fails_where_none_could_be_read(self) -> None:
        lines = with_port(counts_retransmissions=False, counters={})
        self.check(merge(lines), 0, "warning: no error counter could be read on n2")
        self.check(merge(lines, "--strict"), 1, "--strict: no error counter could be read on n2")
        lines = with_port(counts_retransmissions=False, counts_link_errors=True)
        self.check(merge(lines, "--strict"), 0)


class LinesThatDoNotBelongTogether(Case):
    def test_a_node_of_yesterday_fails_a_strict_run(self) -> None:
        def yesterday(_kind: str, _node: int, _rail: int, members: dict[str, Any]) -> None:
            members |= {"time": 1.8e9 - 86400, "run": "yesterday"}

        old, new = cluster([400], yesterday), cluster([400])
        others = [each for each in new if '"node": "n3"' not in each]
        stale = [each for each in old if '"node": "n3"' in each]
        self.check(merge(others + stale), 0, "warning: n3 ended at 2027-01-14")
        self.check(merge(others + stale, "--strict"), 1, "--strict: n3 ended at 2027-01-14")
        self.check(merge(others + old, "--strict"), 1, "--strict: n3 ended at 2027-01-14")
        self.check(merge(new + old, "--strict"), 0, "each pair counts as its worst")

    def test_nodes_that_ran_in_two_waves_are_told_so(self) -> None:
        def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
            members["time"] += 75 * (node >= 4)
            if kind == "pair" and (node >= 4) != (members["peer"] >= 4):
                members |= {"outcome": "rejected", "message": "nothing listens"}

        self.check(merge(cluster([400], change)), 1, "never ran at the same time", "fan-out")

    def test_a_node_that_died_before_its_peers_began_is_not_told_to_wait(self) -> None:
        def change(kind: str, node: int, _rail: int, members: dict[str, Any]) -> None:
            members["time"] += node != 2
            if kind == "pair" and members["peer"] == 2:
                members |= {"outcome": "rejected", "message": "nothing listens"}

        lines = cluster([400], change)
        lines = [each for each in lines if '"node": "n2"' not in each or '"start"' in each]
        (suspect,) = report_of(lines)["suspects"]
        self.assertEqual(suspect["node"], "n2")
        self.assertNotIn("same time", suspect["why"])

    def test_halves_of_two_clusters_fail(self) -> None:
        lines = cluster([400])
        half = len(lines) // 2
        lines[half:] = [each.replace('"10.0.0.', '"10.9.0.') for each in lines[half:]]
        self.check(merge(lines), 1, "n0 is at 10.0.0.0 in some lines and at 10.9.0.0 in others")


if __name__ == "__main__":
    main()
