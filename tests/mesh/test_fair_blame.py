"""Lines in which an innocent reason and a fault look alike, or one fault could hide another."""

from collections.abc import Callable
from typing import Any

from mesh.clusters import Cause, causes_in, line, pair_line
from mesh.test_merge import report_of
from tools.harness import Case, main

Members = dict[str, Any]
ALL_UPLINKS: Cause = ("uplink", (), None)


def node(index: int) -> Cause:
    return ("node", (f"n{index}",), None)


def report(
    nodes: int,
    pair: Callable[[int, int, int], Members] = lambda *_: {},
    links: tuple[int, ...] = (400,),
    per_leaf: int = 0,
    sizes: Members | None = None,
    loads: Callable[[int], list[Members]] = lambda _: [],
    infiniband: bool = False,
    counters: Members | None = None,
) -> Any:
    """The strict verdict, where `pair` has the figures of a node, its peer and their rail."""
    lines = []
    rails = len(links)
    for index in range(nodes):
        own = [line("start", index, nodes, rails, **(sizes or {}))]
        for rail, gbps in enumerate(links):
            nic: Members = {"link_gbps": gbps, "infiniband": infiniband}
            if per_leaf:
                nic["switch"] = f"leaf{index // per_leaf}"
            own.append(line("nic", index, nodes, rails, rail=rail, **nic))
            for peer in set(range(nodes)) - {index}:
                own.append(pair_line(index, peer, nodes, rails, rail, **pair(index, peer, rail)))
            flows = loads(index)
            own += [line("load", index, nodes, rails, rail=rail, **flow) for flow in flows]
            port: Members = {"outcome": "ok", "counts_link_errors": True, "seconds": 10}
            port["counters"] = {k: v for flow in flows for k, v in flow["counters"].items()}
            port["counters"] |= counters or {}
            own.append(line("port", index, nodes, rails, rail=rail, **port))
        lines += [*own, line("end", index, nodes, rails, lines=len(own) + 1)]
    return report_of(lines, "--strict")


def ping(us: float) -> Members:
    return {"latency_us": us, "max_latency_us": us}


class AFewFastNodes(Case):
    def with_fast_pair(self, fast: set[int], others_us: int, per_leaf: int = 0) -> Any:
        return report(
            16, lambda a, b, _: ping(9 if {a, b} == fast else others_us), (400,), per_leaf
        )

    def test_they_get_a_warning_if_an_unnamed_switch_may_explain_them(self) -> None:
        for per_leaf in (0, 4):
            verdict = self.with_fast_pair({0, 1}, 32, per_leaf)
            self.assertTrue(verdict["ok"])
            (warning,) = verdict["warnings"]
            self.assertIn("pings of 9.0 us with each other, where 32.0 us is typical", warning)

    def test_they_set_the_norm_if_no_switch_costs_so_much(self) -> None:
        self.assertEqual(causes_in(self.with_fast_pair({0, 1}, 400)), set(map(node, range(2, 16))))

    def test_they_set_the_norm_if_they_beat_the_pairs_inside_a_switch_across_uplinks(self) -> None:
        self.assertEqual(
            causes_in(self.with_fast_pair({0, 15}, 32, 8)), set(map(node, range(1, 15)))
        )


class SlowerLinks(Case):
    def test_they_excuse_only_the_time_of_the_bytes(self) -> None:
        for links, pings, size, is_ok in [
            ((400, 25), (9, 130), 64, False),
            ((400, 100), (50, 190), 64, False),
            ((400, 100), (180, 694), 64, False),
            ((400, 100), (180, 694), 4 << 20, True),
            ((400, 100), (180, 694), 0, True),
            ((400, 100), (9, 694), 0, False),
            ((400, 25), (50, 680), 1 << 20, True),
        ]:
            sizes = {"ping_bytes": size} if size else {}
            verdict = report(6, lambda _a, _b, rail: ping(pings[rail]), links, sizes=sizes)
            expected = set() if is_ok else {("rail", (), 1)}
            self.assertEqual((causes_in(verdict), verdict["ok"]), (expected, is_ok), (pings, size))

    def test_a_link_rate_with_few_pairs_still_has_thresholds(self) -> None:
        for links in [(400, 400, 200), (400, 200, 200), (400, 400, 200, 200)]:
            verdict = report(2, lambda _a, _b, rail: ping(500 if rail == 2 else 8), links)
            self.assertEqual(causes_in(verdict), {("pair", ("n0", "n1"), 2)}, links)

        def rate(one: int, _other: int, rail: int) -> Members:
            return {"gbps": 50 if (one, rail) == (0, 2) else 0.97 * (400, 400, 200)[rail]}

        self.assertEqual(report(2, rate, (400, 400, 200))["counts"]["outlier"], 1)


class LossesBesideSlowParts(Case):
    STALLS = {(0, 5), (2, 10), (4, 9), (7, 15), (8, 13), (12, 1)}

    def with_slow(self, is_slow: Callable[[int, int], bool], **more: Any) -> Any:
        def pair(one: int, other: int, _rail: int) -> Members:
            stalls = int((one, other) in self.STALLS)
            return {"gbps": 20 if is_slow(one, other) else 388, "stalled_rounds": stalls}

        return report(16, pair, per_leaf=4, **more)

    def test_the_slow_part_is_named_too(self) -> None:
        cases: list[tuple[Callable[[int, int], bool], Cause]] = [
            (lambda a, b: 11 in (a, b), node(11)),
            (lambda a, b: (a >= 12) != (b >= 12), ("uplink", ("leaf3",), None)),
            (lambda a, b: {a, b} == {3, 6}, ("pair", ("n3", "n6"), None)),
        ]
        for is_slow, cause in cases:
            self.assertEqual(causes_in(self.with_slow(is_slow)), {ALL_UPLINKS, cause})
        # Only a part that is slow throughout can be told from losses if every NIC retransmitted.
        for is_slow, cause in cases[:2]:
            verdict = self.with_slow(is_slow, counters={"roce_adp_retrans": 5})
            self.assertEqual(causes_in(verdict), {ALL_UPLINKS, cause})

    def test_a_lossy_part_counts_the_pairs_that_crossed_it_unharmed(self) -> None:
        (suspect,) = self.with_slow(lambda *_: False)["suspects"]
        self.assertIn("of the 192 pairs that cross them, 6 stood out", suspect["why"])
        verdict = report(16, lambda a, b, _: {"stalled_rounds": int((a, b) in self.STALLS)})
        (suspect,) = verdict["suspects"]
        self.assertIn("of the 240 pairs that it has a part in, 6 stood out", suspect["why"])


class Receivers(Case):
    def expect(
        self, flow: Callable[[int, int], Members], causes: dict[Cause, str], **more: Any
    ) -> None:
        """Two leaves of four have a local step and a permutation, with `flow(node, step)`."""

        def loads(index: int) -> list[Members]:
            steps = [("local", index // 4 * 4 + (index + 1) % 4), ("permutation", (index + 4) % 8)]
            usual = {"seconds": 2, "writing_seconds": 2, "outcome": "ok", "gbps": 388}
            return [
                {"step": step, "pattern": pattern, "to_index": to, "counters": {}}
                | usual
                | flow(index, step)
                for step, (pattern, to) in enumerate(steps)
            ]

        verdict = report(8, per_leaf=4, loads=loads, **more)
        self.assertEqual(causes_in(verdict), set(causes), more)
        named = [cause for suspect in verdict["suspects"] for cause in suspect["causes"]]
        self.assertEqual(named, list(causes.values()), more)

    def test_a_few_discards_or_pauses_do_not_hide_thin_uplinks(self) -> None:
        for counters in ({"rx_discards_phy": 1}, {"tx_prio3_pause_duration": 120_000}):

            def flow(index: int, step: int) -> Members:
                return {"gbps": 100, "counters": counters if index == 2 else {}} if step else {}

            self.expect(flow, {("uplink", ("leaf0", "leaf1"), None): "too-little-uplink"})

    def test_many_discards_name_a_receiver_unless_it_takes_a_good_rate_later(self) -> None:
        cases: list[tuple[int, int, dict[Cause, str]]] = [
            (1, 6, {node(2): "slow-receiver"}),
            (0, 1, {}),
        ]
        for slow_step, sender, causes in cases:
            changes: dict[tuple[int, int], Members] = {
                (sender, slow_step): {"gbps": 100},
                (2, slow_step): {"counters": {"rx_discards_phy": 1_000_000}},
            }
            self.expect(lambda index, step: changes.get((index, step), {}), causes)

    def test_a_slow_sender_is_named_and_not_its_target(self) -> None:
        for waits in (3, 2_000_000):

            def flow(index: int, _step: int) -> Members:
                return {"gbps": 200, "counters": {"port_xmit_wait": waits}} if index == 1 else {}

            self.expect(flow, {node(1): "slow-sender"}, infiniband=True)

    def test_a_sender_that_spent_the_step_connecting_is_not_slow(self) -> None:
        late = {"gbps": 200, "writing_seconds": 1.8}
        self.expect(lambda index, _step: late if index == 1 else {}, {})

    def test_a_low_rate_counts_only_if_the_step_and_the_writes_could_give_a_good_one(self) -> None:
        slow: dict[Cause, str] = {("fabric", (), None): "below-link-rate"}
        for seconds, size, counts in [
            (0.01, 64 << 10, True),
            (0.01, 8 << 20, False),
            (2, 8 << 20, True),
            (2, 64, False),
        ]:
            flow = {"gbps": 200, "seconds": seconds, "writing_seconds": seconds}
            self.expect(lambda *_: flow, slow if counts else {}, sizes={"write_bytes": size})


class IdleFlows(Case):
    def verdict(self, idle: set[tuple[int, int]], gbps: int) -> Any:
        """Each of four nodes is the target of an incast. The `idle` flows write nothing."""

        def loads(index: int) -> list[Members]:
            usual = {"pattern": "incast", "seconds": 2, "outcome": "ok", "counters": {}}
            return [
                usual | {"step": to, "to_index": to, "gbps": 0 if (index, to) in idle else gbps}
                for to in set(range(4)) - {index}
            ]

        return report(4, loads=loads)

    def test_one_that_a_full_link_kept_out_is_no_gap(self) -> None:
        self.assertEqual(self.verdict({(1, 2)}, 160)["problems"], [])

    def test_one_is_a_gap_if_the_link_had_room(self) -> None:
        self.assertIn(
            "1 flow of the load wrote nothing", self.verdict({(1, 2)}, 130)["problems"][0]
        )

    def test_they_are_gaps_if_their_nic_never_wrote(self) -> None:
        (problem,) = self.verdict({(0, 1), (0, 2), (0, 3)}, 160)["problems"]
        self.assertIn("3 flows of the load wrote nothing", problem)


if __name__ == "__main__":
    main()
