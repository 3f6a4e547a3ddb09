"""Simulated faults that fail no pair: parts that lose few packets, and receivers that are slow."""

from typing import Any

from mesh.clusters import Cause, causes_in, hosts_file
from tools.harness import Case, main, scaled, sim_json

FABRIC: Cause = ("fabric", (), None)
LEAF1_UPLINKS: Cause = ("uplink", ("leaf1",), None)
PROFILES = ["generic", "mlx5", "bnxt", "irdma"]


def node(index: int) -> Cause:
    return ("node", (f"n{index}",), None)


def lossy(part: str, percent: float) -> str:
    return f"--fault=on {part} packet {percent}%: drop"


def slow(rate: str, part: str = "") -> str:
    return f"--fault=at 0s: slow-receiver {rate} {part}"


class Verdicts(Case):
    def report(self, hosts: str, *flags: str) -> Any:
        return sim_json("--mesh", self.write("hosts", hosts), "--strict", *flags)

    def expect(self, hosts: str, flags: list[str], suspects: set[Cause], cause: str = "") -> None:
        """The run has just those suspects, each with just that cause, and passes only with none."""
        report = self.report(hosts, *flags)
        self.assertEqual((causes_in(report), report["ok"]), (suspects, not suspects), flags)
        for suspect in report["suspects"]:
            self.assertEqual(suspect["causes"], cause.split(), flags)

    def expect_for_seeds(self, hosts: str, flags: list[str], suspects: set[Cause]) -> None:
        for seed in range(1, 1 + scaled(8)):
            profile = PROFILES[(seed - 1) % len(PROFILES)]
            self.expect(hosts, [*flags, f"--seed={seed}", f"--sim-nic={profile}"], suspects)


class LostProbes(Verdicts):
    def test_a_slightly_lossy_uplink_is_not_put_down_to_its_nodes(self) -> None:
        hosts, flags = hosts_file(16, 2, 4), [lossy("leaf1/spine0", 0.1)]
        self.expect(hosts, [*flags, "--seed=2"], {LEAF1_UPLINKS})
        self.expect_for_seeds(hosts, flags, {LEAF1_UPLINKS})

    def test_a_slightly_lossy_spine_is_not_put_down_to_some_leaves(self) -> None:
        self.expect_for_seeds(hosts_file(16, 2, 4), [lossy("spine0", 0.1)], {("uplink", (), None)})

    def test_a_slightly_lossy_switch_is_not_put_down_to_its_uplinks(self) -> None:
        switch: Cause = ("switch", ("leaf1",), None)
        self.expect_for_seeds(hosts_file(16, 2, 4), [lossy("leaf1", 0.3)], {switch})

    def test_two_lossy_nics_are_not_put_down_to_their_switch(self) -> None:
        nics: set[Cause] = {("nic", ("n5",), 1), ("nic", ("n6",), 0)}
        self.expect_for_seeds(hosts_file(16, 2, 4), [lossy("n5/1", 1), lossy("n6/0", 1)], nics)

    def test_nor_are_they_if_their_losses_are_few(self) -> None:
        hosts, flags = hosts_file(16, 2, 4), [lossy("n5/0", 0.3), lossy("n6/0", 0.3)]
        group: Cause = ("group", ("n5", "n6"), 0)
        for seed in (2, 3, 5):
            self.expect(hosts, [*flags, f"--seed={seed}"], {group}, "losses-in-common")
        flags = [lossy("n5", 0.3), lossy("n6", 0.3)]
        self.expect(
            hosts_file(16, 1, 4), flags, {("group", ("n5", "n6"), None)}, "losses-in-common"
        )

    def test_a_lossy_rail_does_not_hide_a_slow_node(self) -> None:
        flags = [lossy(f"n{index}", 0.5) for index in range(7)]
        flags.append("--fault=on n7 packet 1..: delay 200us")
        self.expect(hosts_file(8, 1), flags, {("rail", (), 0), node(7)})

    def test_the_rates_that_losses_lower_make_no_further_suspects(self) -> None:
        hosts = hosts_file(12, 2, 4)
        self.expect_for_seeds(hosts, ["--bw", lossy("n2/0", 3)], {("nic", ("n2",), 0)})
        self.expect_for_seeds(hosts, ["--bw", lossy("leaf1", 3)], {("switch", ("leaf1",), None)})
        self.expect_for_seeds(hosts, ["--bw", lossy("spine0", 1)], {("uplink", (), None)})

    def test_lossy_uplinks_do_not_hide_a_slow_one(self) -> None:
        flags = ["--seed=2", *(lossy(f"leaf{leaf}/spine0", 0.1) for leaf in (1, 2, 0))]
        flags.append("--fault=on leaf3/spine1 packet 1..: delay 100us")
        uplinks: set[Cause] = {("uplink", (), None), ("uplink", ("leaf3",), None)}
        self.expect(hosts_file(16, 2, 4), flags, uplinks)

    def test_losses_that_are_too_few_to_place_are_left_at_their_paths(self) -> None:
        report = self.report(hosts_file(16, 2, 4), lossy("leaf1/spine0", 0.03))
        self.assertEqual([suspect["kind"] for suspect in report["suspects"]], ["pair"] * 3)
        self.assertIn("so few losses cannot show", report["suspects"][0]["why"])


class LossUnderLoad(Verdicts):
    def test_a_slightly_lossy_nic_is_not_put_down_to_its_rail(self) -> None:
        for percent in (0.01, 0.1):
            flags = ["--bw", "--load=all", lossy("n2/0", percent)]
            self.expect(hosts_file(8, 2), flags, {("nic", ("n2",), 0)}, "loss-under-load")

    def test_two_lossy_flows_of_a_permutation_name_their_sender(self) -> None:
        flags = ["--load=permutation", lossy("n2", 0.1)]
        self.expect(hosts_file(8, 1), flags, {node(2)}, "loss-under-load")

    def test_a_nic_that_loses_what_it_is_sent_is_named_and_not_its_senders(self) -> None:
        rules = [f"--fault=on n{each} packet 0.03% to n0: drop" for each in range(1, 6)]
        self.expect(hosts_file(6, 1), ["--load=all", *rules], {node(0)}, "loss-under-load")

    def test_one_lossy_flow_names_its_path_and_not_pfc(self) -> None:
        flags = ["--load=permutation", lossy("n2", 0.01)]
        self.expect(hosts_file(8, 1), flags, {("pair", ("n2", "n6"), None)}, "loss-under-load")

    def test_a_slightly_lossy_uplink_is_named_and_not_pfc(self) -> None:
        flags = ["--load=permutation", lossy("leaf1/spine0", 0.01)]
        self.expect(hosts_file(16, 1, 4), flags, {LEAF1_UPLINKS}, "loss-under-load")

    def test_buffers_that_overflow_before_they_mark_are_no_fault_of_ecn(self) -> None:
        for profile in ("mlx5", "bnxt"):
            flags = ["--load=all", "--sim-switch=pfc=off,buffer=1M", f"--sim-nic={profile}"]
            self.expect(hosts_file(8, 2), flags, {FABRIC}, "no-pfc")


class SlowReceivers(Verdicts):
    def test_they_are_found_with_no_fast_nic_to_compare_with(self) -> None:
        for flags in (
            ["--load=permutation", slow("10G")],
            ["--load=permutation", slow("70G"), "--sim-nic=irdma"],
            ["--load=permutation", slow("50G"), "--sim-link=ib"],
            ["--load=incast", slow("50G"), "--sim-nic=mlx5"],
            ["--load=incast", slow("5G"), "--sim-link=ib", "--sim-bandwidth=10G", "--duration=0.1"],
            ["--load=all", slow("25G"), "--sim-switch=pfc=off"],
        ):
            self.expect(hosts_file(4, 1), flags, {FABRIC}, "slow-receiver")

    def test_one_is_found_though_dcqcn_keeps_its_pauses_short(self) -> None:
        flags = ["--seed=57", "--load=permutation", slow("50G", "n2")]
        self.expect(hosts_file(4, 1, 4), flags, {node(2)}, "slow-receiver")

    def test_they_are_found_if_they_turn_slow_during_the_load(self) -> None:
        flags = ["--bw", "--load=all", "--fault=at 10ms: slow-receiver 50G"]
        self.expect(hosts_file(8, 2), flags, {FABRIC}, "slow-receiver")

    def test_most_nodes_or_a_whole_rail_are_named_without_the_rest(self) -> None:
        flags = ["--load=permutation", *(slow("25G", f"n{index}") for index in range(6))]
        self.expect(hosts_file(8, 1), flags, {node(index) for index in range(6)}, "slow-receiver")
        flags = ["--load=permutation", *(slow("25G", f"n{index}/1") for index in range(4))]
        self.expect(hosts_file(4, 2), flags, {("rail", (), 1)}, "slow-receiver")

    def test_rates_that_the_receivers_do_not_limit_are_not_held_against_them(self) -> None:
        for hosts, flags in [
            (hosts_file(8, 1), ["--load=incast", "--sim-bandwidth=400G"]),
            (hosts_file(4, 1), ["--load=permutation", "-S2M"]),
            (hosts_file(4, 1), ["--load=all", "--sim-link=ib", "--duration=1ms"]),
            (hosts_file(4, 1, 4), ["--load=incast", "--sim-link=ib", "--duration=0.1", "-S8M"]),
            (hosts_file(12, 1, 4), ["--load=all", "--sim-link=ib", "--sim-switch=uplink=150G"]),
        ]:
            self.expect(hosts, flags, set())


class OtherProbes(Verdicts):
    def test_a_flow_does_not_hold_up_the_pings_of_a_node_whose_row_takes_longer(self) -> None:
        for nodes, per_leaf, nic in [(4, 3, "generic"), (8, 3, "generic"), (9, 4, "mlx5")]:
            flags = ["--bw", "--duration=5ms", f"--sim-nic={nic}"]
            self.expect(hosts_file(nodes, 1, per_leaf), flags, set())

    def test_large_pings_and_flows_do_not_share_a_link(self) -> None:
        for nodes, per_leaf, flags in [
            (4, 0, "--bw --load=permutation --sim-link=ib"),
            (4, 2, "--bw --duplex --sim-nic=bnxt"),
            (4, 3, "--bw --duplex --sim-nic=mlx5 --sim-link=ib --sim-bandwidth=10G"),
            (6, 2, "--bw -S32K --sim-nic=bnxt"),
            (9, 4, "--sim-nic=mlx5 --sim-bandwidth=10G"),
        ]:
            self.expect(hosts_file(nodes, 1, per_leaf), ["--sizes=1M", *flags.split()], set())

    def test_the_size_of_the_writes_fails_no_healthy_cluster(self) -> None:
        for flags in ("-S64", "-S1K --duplex", "-S4K --duplex --sim-bandwidth=400G"):
            report = self.report(hosts_file(6, 1, 3), "--bw", *flags.split())
            self.assertEqual(report["problems"], [], flags)
            self.assertIn("the rates are not compared with the links'", report["warnings"][0])
        self.expect(hosts_file(3, 1), ["--load=incast", "-S2M"], set())
        for profile in PROFILES:
            flags = f"--bw --load=permutation -S256 --sim-nic={profile}"
            self.expect(hosts_file(3, 1), flags.split(), set())

    def test_rounds_that_overrun_fail_no_pair_for_a_busy_server(self) -> None:
        for flags, suspects in [
            (["--every=10s", "--rounds=20", "--fault=at 3s: crash n2"], {node(2)}),
            (["--every=100ms", "--rounds=60", "--fault=at 1s: pause 700ms n2"], set()),
            (
                [
                    "--every=5s",
                    "--rounds=20",
                    "--duplex",
                    "--duration=500ms",
                    "--sim-bandwidth=1G",
                ],
                set(),
            ),
        ]:
            report = sim_json("--mesh", self.write("hosts", hosts_file(6, 1, 3)), "--bw", *flags)
            self.assertEqual((causes_in(report), report["ok"]), (suspects, not suspects), flags)

    def test_small_writes_still_show_a_slow_nic(self) -> None:
        report = self.report(
            hosts_file(6, 1, 3), "--bw", "-S4K", "--duration=5ms", slow("25G", "n2")
        )
        self.assertEqual(causes_in(report), {node(2)})

    def test_a_small_ping_may_wait_behind_a_large_one(self) -> None:
        self.expect(hosts_file(5, 1, 4), ["--sizes=4K,4M", "--sim-link=ib"], set())
        self.expect(hosts_file(13, 1, 12), ["--sim-bandwidth=1G"], set())
        flags = ["--seed=3067", "--sim-link=ib", "--sim-bandwidth=10G", "--sizes=64,4K,16K"]
        self.expect(hosts_file(4, 2, 3), flags, set())
        delay = "--fault=on n2 packet 1..: delay 100us"
        self.expect(hosts_file(5, 1, 4), ["--sizes=64,4M", delay], {node(2)})

    def test_large_pings_may_queue_behind_each_other(self) -> None:
        flags = ["--sizes=256K", "--sim-nic=irdma"]
        self.expect(hosts_file(9, 1, 8), flags, set())
        delay = "--fault=on n2 packet 1..: delay 500us"
        self.expect(hosts_file(9, 1, 8), [*flags, delay], {node(2)})


if __name__ == "__main__":
    main()
