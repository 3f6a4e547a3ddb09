"""The load and the bandwidth tests beside nodes that are dead, late, cut off or slow."""

import json

from mesh.clusters import Cause, causes_in, hosts_file
from mesh.test_subtle_faults import LEAF1_UPLINKS, Verdicts, lossy, node, slow
from tools.harness import main, sim_json


class Dropouts(Verdicts):
    def test_a_node_that_is_lost_under_load_fails_the_run_without_strict(self) -> None:
        hosts = self.write("hosts", hosts_file(6, 1, 3))
        for fault, words in [
            ("at 20ms: crash n1", "fell silent"),
            ("at 20ms: partition n1", "got no answer after it"),
            ("at 50ms: partition n1", "got no answer after it"),
        ]:
            report = sim_json("--mesh", hosts, "--load=all", f"--fault={fault}")
            self.assertEqual((causes_in(report), report["ok"]), ({node(1)}, False), fault)
            self.assertIn(words, report["suspects"][0]["why"])
            self.assertEqual((report["flaps"], report["suspects"][0]["causes"]), ([], ["cut-off"]))
            self.assertEqual([text for text in report["warnings"] if "load" in text], [])

    def test_so_does_a_part_that_is_back_before_the_end_of_the_load(self) -> None:
        for hosts, flags, culprit in [
            (hosts_file(6, 1, 3), ["--fault=at 20ms: partition n4 1s"], node(4)),
            (hosts_file(6, 1, 3), ["--fault=at 9ms: partition n1 100ms", "--sim-link=ib"], node(1)),
            (hosts_file(6, 2, 3), ["--fault=at 20ms: partition n4 30ms"], node(4)),
            (hosts_file(6, 2, 3), ["--fault=at 20ms: partition n4/1 30ms"], ("nic", ("n4",), 1)),
            (hosts_file(6, 2, 3), ["--fault=at 5ms: pause 12ms n1"], node(1)),
            (hosts_file(9, 1, 3), ["--fault=at 9ms: partition n3,n4,n5 50ms"], LEAF1_UPLINKS),
            # In these steps n5 only sends, to targets whose links the others fill.
            (hosts_file(6, 1, 3), ["--fault=at 33ms: partition n5 24ms"], node(5)),
        ]:
            report = sim_json("--mesh", self.write("hosts", hosts), "--load=all", *flags)
            self.assertEqual((causes_in(report), report["ok"]), ({culprit}, False), flags)
            self.assertEqual(report["suspects"][0]["causes"], ["cut-off"], flags)

    def test_an_outage_of_the_uplinks_or_a_switch_is_placed_there(self) -> None:
        both_leaves: Cause = ("uplink", ("leaf0", "leaf1"), None)
        spines = [f"at 50ms: link-down leaf1/spine{spine} 25ms" for spine in (0, 1)]
        for hosts, faults, culprits in [
            (hosts_file(12, 1, 4), spines, {LEAF1_UPLINKS}),
            (
                hosts_file(6, 1, 3),
                ["at 25ms: link-down leaf1 20ms"],
                {("switch", ("leaf1",), None)},
            ),
            (hosts_file(6, 1, 3), ["at 40ms: partition n0,n1,n2 3ms"], {both_leaves}),
            (hosts_file(6, 1, 3), ["at 40ms: partition n0,n1,n2 20ms"], {both_leaves}),
            (hosts_file(9, 1), ["at 29ms: partition n0,n1 20ms"], {node(0), node(1)}),
        ]:
            report = self.report(hosts, "--load=all", *(f"--fault={each}" for each in faults))
            self.assertEqual(causes_in(report), culprits, faults)

    def test_what_a_peer_resends_after_an_outage_is_not_held_against_it(self) -> None:
        flags = ["--load=all", "--sim-bandwidth=1G", "--duration=2s"]
        for fault in (
            "at 22s: partition n1 5s",
            "at 12s: partition n1 5s",
            "at 9s: link-down n1 2s",
        ):
            report = self.report(hosts_file(6, 1, 3), *flags, f"--fault={fault}")
            self.assertEqual(causes_in(report), {node(1)}, fault)
        report = self.report(hosts_file(6, 1, 3), *flags, "--fault=at 9s: partition n1 3s")
        self.assertEqual(causes_in(report), {node(1)})
        self.assertIn("2 flows of the load stalled", " ".join(report["problems"]))

    def test_an_outage_hides_no_lasting_fault(self) -> None:
        faults = ["--fault=at 20ms: partition n4/1 30ms", "--fault=at 0s: pfc-off n1"]
        report = self.report(hosts_file(6, 2, 3), "--load=all", *faults)
        causes = sorted((suspect["node"], *suspect["causes"]) for suspect in report["suspects"])
        self.assertEqual(causes, [("n1", "no-pfc"), ("n4", "cut-off")])

    def test_a_node_that_misses_steps_is_named(self) -> None:
        flags = ["--load=all", "--fault=at 27ms: pause 30ms n1"]
        self.expect(hosts_file(3, 1, 3), flags, {node(1)}, "cut-off")

    def test_so_is_one_that_freezes_between_two_starts(self) -> None:
        flags = ["--load=all", "--sim-bandwidth=1G", "--duration=2s", "--fault=at 5s: pause 3s n0"]
        (suspect,) = self.report(hosts_file(6, 1, 2), *flags)["suspects"]
        self.assertEqual((suspect["node"], suspect["causes"]), ("n0", ["cut-off"]))
        self.assertRegex(suspect["why"], r"stood still for 2\.\d+ s or more")

    def test_an_outage_and_a_slow_receiver_do_not_hide_each_other(self) -> None:
        for link in ("--sim-link=ib", "--sim-link=roce"):
            flags = ["--load=incast", link, slow("30G", "n2"), "--fault=at 9ms: partition n4 9ms"]
            suspects = self.report(hosts_file(6, 1, 3), *flags)["suspects"]
            causes = sorted((suspect["node"], *suspect["causes"]) for suspect in suspects)
            self.assertEqual(causes, [("n2", "slow-receiver"), ("n4", "cut-off")], link)

    def test_an_outage_in_a_permutation_makes_no_slow_receiver(self) -> None:
        flags = ["--load=permutation", "--sim-link=ib", "--fault=at 5ms: partition n1 12ms"]
        (suspect,) = self.report(hosts_file(4, 1, 4), *flags)["suspects"]
        self.assertEqual((suspect["node"], suspect["causes"]), ("n1", ["cut-off"]))

    def test_an_outage_in_an_incast_makes_no_slow_receiver(self) -> None:
        for hosts, fault in [
            (hosts_file(4, 1, 4), "at 20ms: partition n1 9ms"),
            (hosts_file(8, 1, 4), "at 9ms: partition n1 9ms"),
            (hosts_file(4, 1, 2), "at 9ms: partition n1 20ms"),
        ]:
            flags = ["--load=incast", "--sim-link=ib", f"--fault={fault}"]
            (suspect,) = self.report(hosts, *flags)["suspects"]
            self.assertEqual((suspect["node"], suspect["causes"]), ("n1", ["cut-off"]), flags)

    def test_an_outage_hides_no_thin_uplinks(self) -> None:
        flags = ["--load=all", "--sim-switch=uplink=30G", "--fault=at 11ms: partition n3 12ms"]
        suspects = self.report(hosts_file(6, 1, 3), *flags)["suspects"]
        causes = sorted(cause for suspect in suspects for cause in suspect["causes"])
        self.assertEqual(causes, ["cut-off", "too-little-uplink"])

    def test_a_very_slow_receiver_is_no_outage(self) -> None:
        hosts, flags = hosts_file(8, 1, 4), ["--load=all", "--sim-link=ib"]
        self.expect(hosts, [*flags, slow("1G", "n1")], {node(1)}, "slow-receiver")
        self.assertEqual(causes_in(self.report(hosts, *flags, slow("500M", "n1"))), {node(1)})
        for hosts in (hosts_file(8, 1, 4), hosts_file(4, 1, 2)):
            flags = ["--load=incast", "--sim-link=ib", slow("1G", "n1")]
            (suspect,) = self.report(hosts, *flags)["suspects"]
            self.assertEqual((suspect["node"], suspect["causes"]), ("n1", ["slow-receiver"]))

    def test_nor_is_it_a_pause_storm(self) -> None:
        flags = ["--load=incast", "--sim-nic=mlx5", slow("2G", "n2")]
        self.expect(hosts_file(5, 1, 4), flags, {node(2)}, "slow-receiver")

    def test_two_nodes_that_are_cut_off_together_get_no_third_one_named(self) -> None:
        flags = ["--load=all", "--fault=at 22ms: partition n1,n4 10ms"]
        paths = {("pair", ("n1", "n6"), None), ("pair", ("n4", "n7"), None)}
        self.assertEqual(causes_in(self.report(hosts_file(9, 1, 3), *flags)), paths)

    def test_two_stopped_flows_leave_a_doubt(self) -> None:
        flags = ["--load=all", "--fault=at 22ms: partition n7 10ms"]
        (suspect,) = self.report(hosts_file(9, 1, 3), *flags)["suspects"]
        self.assertIn("the same if n2 and n4 had been cut off together", suspect["why"])

    def test_flows_that_congestion_starves_were_not_cut_off(self) -> None:
        for hosts, flags, cause in [
            (hosts_file(6, 1, 2), ["--sim-bandwidth=10G", "--sim-switch=pfc=off"], "no-pfc"),
            (hosts_file(8, 1, 4), ["--sim-nic=bnxt", "--fault=at 0s: pfc-off n1"], "no-pfc"),
        ]:
            report = sim_json("--mesh", self.write("hosts", hosts), "--load=all", *flags)
            causes = [suspect["causes"] for suspect in report["suspects"]]
            self.assertEqual((causes, report["ok"]), ([[cause]], True), flags)

    def test_flows_that_a_short_step_starves_fail_nothing(self) -> None:
        for nodes, per_leaf, duration in [(4, 0, "2ms"), (6, 3, "1ms")]:
            hosts = self.write("hosts", hosts_file(nodes, 1, per_leaf))
            flags = ["--load=all", "--sim-bandwidth=10G", f"--duration={duration}"]
            report = sim_json("--mesh", hosts, *flags)
            self.assertEqual((causes_in(report), report["ok"]), (set(), True), flags)
            self.assertIn("try a longer --duration", report["warnings"][0])

    def test_a_nic_that_is_cut_off_hides_no_slow_receiver(self) -> None:
        report = self.report(
            hosts_file(6, 1, 3), "--load=all", "--fault=at 20ms: partition n4", slow("30G", "n1")
        )
        self.assertEqual(causes_in(report), {node(1), node(4)})

    def test_only_the_nic_that_is_cut_off_is_named(self) -> None:
        flags = ["--load=all", "--fault=at 20ms: partition n4/1"]
        self.expect(hosts_file(6, 2, 3), flags, {("nic", ("n4",), 1)}, "cut-off")


class SlowLinks(Verdicts):
    """Links of 1 Gb/s let the simulator run the real nodes' steps of 2 s."""

    def suspects(self, hosts: str, *flags: str) -> set[Cause]:
        real_steps = ["--load=all", "--sim-bandwidth=1G", "--duration=2s"]
        return causes_in(self.report(hosts, *real_steps, *flags))

    def test_long_queues_make_no_suspect(self) -> None:
        real_steps = ["--load=all", "--sim-bandwidth=1G", "--duration=2s"]
        self.expect(hosts_file(6, 1, 3), [*real_steps, "--sim-nic=iwarp"], set())
        self.expect(hosts_file(12, 1, 4), real_steps, set())
        self.expect(hosts_file(12, 1, 4), ["--sim-bandwidth=1G", "--sim-link=ib"], set())
        self.expect(hosts_file(4, 1), [*real_steps, "--duplex"], set())

    def test_a_delay_that_a_queue_could_explain_is_found_by_its_many_pairs(self) -> None:
        flags = ["--sim-bandwidth=1G", "--fault=on n1 packet 1..: delay 50us"]
        self.expect(hosts_file(6, 1), flags, {node(1)})

    def test_one_fault_makes_one_suspect(self) -> None:
        for fault, culprit in [
            ("at 9s: crash n2", node(2)),
            ("at 5s: link-down 3s leaf1", ("switch", ("leaf1",), None)),
            ("at 5s: partition n2 3s", node(2)),
            ("at 7s: pause 7s n0", node(0)),
        ]:
            self.assertEqual(
                self.suspects(hosts_file(6, 1, 2), f"--fault={fault}"), {culprit}, fault
            )

    def test_the_timeouts_of_failed_probes_are_no_losses_under_load(self) -> None:
        flags = ["--sim-link=ib", "--fault=on leaf1/spine0 packet 1..: drop"]
        suspects = self.suspects(hosts_file(8, 1, 4), *flags)
        self.assertEqual(suspects, {("uplink", ("leaf0", "leaf1"), None)})

    def test_a_dead_node_hides_no_losses_of_a_nic_that_counts_no_naks(self) -> None:
        flags = ["--sim-nic=irdma", "--fault=at 0s: crash n5", "--fault=at 0s: pfc-off n1"]
        self.assertEqual(self.suspects(hosts_file(6, 1, 3), *flags), {node(1), node(5)})

    def test_a_link_that_stays_down_hides_no_slow_receiver(self) -> None:
        flags = ["--sim-link=ib", slow("200M", "n4"), "--fault=at 5s: link-down n3"]
        self.assertEqual(self.suspects(hosts_file(6, 1), *flags), {node(3), node(4)})

    def test_half_of_the_nodes_are_no_lossy_group(self) -> None:
        suspects = self.suspects(hosts_file(8, 1, 4), "--sim-link=ib", lossy("leaf0/spine0", 1))
        self.assertEqual(suspects, {("uplink", ("leaf0", "leaf1"), None)})


class Starts(Verdicts):
    def expect_one_start(self, suspect: Cause, receivers: int, *faults: str) -> None:
        flags = [f"--fault={fault}" for fault in faults]
        report = self.report(hosts_file(5, 1), "--load=incast", *flags)
        self.assertEqual(causes_in(report), {suspect})
        self.assertEqual([text for text in report["problems"] if "load" in text], [])
        # Flows that ran at different times would add up to more than the link's rate.
        rates = [row["received_gbps"] for row in report["load"]]
        self.assertEqual(sum(50 < rate < 100 for rate in rates), receivers, rates)

    def test_the_others_wait_while_a_late_node_waits_for_a_dead_one(self) -> None:
        self.expect_one_start(node(1), 4, "at 0s: crash n1", "at 0s: pause 50s n2")

    def test_the_others_go_on_without_a_node_that_dies_during_the_probes(self) -> None:
        report = self.report(hosts_file(6, 1, 3), "--load=incast", "--fault=at 1ms: crash n1")
        self.assertEqual(causes_in(report), {node(1)})
        self.assertEqual(sum(50 < row.get("received_gbps", 0) < 100 for row in report["load"]), 5)

    def test_a_node_that_cannot_hear_the_last_one_starts_with_it(self) -> None:
        self.expect_one_start(("direction", ("n1", "n2"), None), 5, "on n1 cm 1.. to n2: drop")

    def test_so_do_two_that_cannot_hear_the_same_one(self) -> None:
        faults = [f"--fault=on n{each} cm 1.. to n2: drop" for each in (0, 1)]
        report = self.report(hosts_file(4, 1), "--load=incast", *faults)
        self.assertEqual([text for text in report["problems"] if "load" in text], [])

    def test_flows_that_did_not_run_together_are_not_added_up(self) -> None:
        real_steps = ["--sim-bandwidth=1G", "--duration=2s"]
        for hosts, flags, culprit in [
            (hosts_file(6, 1), [*real_steps, "--fault=at 1ms: pause 12s n5"], node(5)),
            (hosts_file(12, 1, 4), ["--fault=on leaf1/spine0 packet 1..: drop"], LEAF1_UPLINKS),
        ]:
            report = self.report(hosts, "--load=all", "--sim-link=ib", *flags)
            self.assertEqual(causes_in(report), {culprit}, flags)
            self.assertIn("began after their peers", " ".join(report["problems"]))


class Bystanders(Verdicts):
    def test_the_flows_that_a_slow_receiver_holds_up_make_no_suspects(self) -> None:
        for seed in (1, 2):
            flags = ["--bw", "--sim-link=ib", slow("30G", "n3"), f"--seed={seed}"]
            self.expect(hosts_file(16, 1, 4), flags, {node(3)}, "slow-receiver")

    def test_nor_do_they_if_it_turns_slow_during_the_pairs(self) -> None:
        flags = ["--bw", "--load=permutation", "--sim-link=ib", "--seed=9031"]
        flags.append("--fault=at 10ms: slow-receiver 30G n3")
        self.expect(hosts_file(8, 2, 3), flags, {node(3)}, "slow-receiver")

    def test_nor_do_those_of_two_and_they_hide_no_path_inside_a_switch(self) -> None:
        hosts, flags = hosts_file(8, 2, 4), ["--bw", "--sim-link=ib", slow("30G", "n3/1")]
        nics: set[Cause] = {("nic", ("n2",), 1), ("nic", ("n3",), 1)}
        self.expect(hosts, [*flags, slow("30G", "n2/1")], nics, "slow-receiver")
        flags += [f"--fault=on n{a}/0 packet 1.. to n{b}: duplicate" for a, b in [(5, 6), (6, 5)]]
        suspects = causes_in(self.report(hosts, *flags))
        self.assertEqual(suspects, {("nic", ("n3",), 1), ("pair", ("n5", "n6"), 0)})

    def test_an_incast_shows_a_nic_that_turned_slow_after_the_other_steps(self) -> None:
        flags = ["--bw", "--load=all", "--sim-link=ib", "--fault=at 25ms: slow-receiver 20G n2"]
        self.expect(hosts_file(8, 1, 4), flags, {node(2)}, "slow-receiver")

    def test_the_peers_of_a_storm_ran_at_the_same_time(self) -> None:
        (suspect,) = self.report(hosts_file(4, 1, 2), "--fault=at 0s: pause-storm n2")["suspects"]
        self.assertNotIn("never ran at the same time", suspect["why"])

    def test_a_node_that_is_lost_in_the_middle_of_a_probe_has_no_small_mtu(self) -> None:
        for fault in ("at 300us: pause 12s n5", "at 300us: crash n5", "at 400us: link-down n5"):
            (suspect,) = self.report(hosts_file(6, 1), f"--fault={fault}")["suspects"]
            self.assertEqual(suspect["node"], "n5")
            self.assertNotRegex(json.dumps(suspect), "MTU|bytes pass", fault)

    def test_two_nodes_that_are_cut_off_from_their_switch_are_not_that_switch(self) -> None:
        group: Cause = ("group", ("n4", "n5"), None)
        self.expect(hosts_file(12, 1, 4), ["--fault=at 0s: partition n4,n5"], {group})

    def test_iwarp_needs_no_cnps(self) -> None:
        self.expect(hosts_file(6, 1, 3), ["--load=incast", "--sim-nic=iwarp"], set())

    def test_a_node_that_is_blocked_or_slowed_by_another_is_no_suspect(self) -> None:
        for hosts, flags, culprit in [
            (hosts_file(6, 1, 3), ["--load=all", "--fault=at 8ms: pause-storm n1"], 1),
            (hosts_file(12, 1, 4), ["--load=incast", "--fault=at 10ms: pause 500ms n2"], 2),
            (hosts_file(12, 2, 3), ["--seed=5256", "--bw", "--duplex", lossy("n2", 1)], 2),
        ]:
            report = self.report(hosts, "--sim-link=ib", *flags)
            self.assertEqual(causes_in(report), {node(culprit)}, flags)

    def test_a_timeout_of_an_old_connection_is_not_charged_to_a_flow(self) -> None:
        flags = ["--bw", "--load=all", "--fault=on n3/1 packet 1..: drop-over 1100"]
        self.expect(hosts_file(8, 2, 4), flags, {("nic", ("n3",), 1)})
        flags = ["--bw", "--load=all", "--duplex", lossy("leaf1/spine0", 1)]
        self.expect(hosts_file(16, 1, 4), flags, {LEAF1_UPLINKS}, "loss-under-load")


class SharedUplinks(Verdicts):
    """Each uplink is only as fast as a host's link, so ECMP makes some tests share one."""

    SLOW_TESTS = [
        "--bw",
        "--duration=500ms",
        "--sim-bandwidth=1G",
        "--sim-switch=spines=4,uplink=1G",
    ]

    def test_a_healthy_fabric_passes(self) -> None:
        flags = ["--bw", "--min-bandwidth=90G", "--sim-switch=spines=4,uplink=100G"]
        self.expect_for_seeds(hosts_file(12, 1, 4), flags, set())
        self.expect(hosts_file(12, 1, 4), [*flags, "--sim-link=ib"], set())
        self.expect(hosts_file(8, 2, 4), [*flags, "--duplex"], set())

    def test_so_does_its_load_before_dcqcn_has_settled(self) -> None:
        flags = ["--load=permutation", "--sim-switch=spines=4,uplink=100G", "--seed=1"]
        self.expect(hosts_file(16, 1, 4), flags, set())

    def test_pings_that_meet_bandwidth_tests_make_no_suspect_and_hide_no_delay(self) -> None:
        hosts, flags = hosts_file(8, 1, 4), self.SLOW_TESTS
        self.expect(hosts, [*flags, "--every=5s", "--rounds=3"], set())
        self.expect(hosts_file(12, 1, 4), [*flags, "--fault=at 0s: pause 3s n5"], set())
        delay = "--fault=on n2 packet 1..: delay 200us"
        self.expect(hosts, [*flags, "--every=5s", "--rounds=2", delay], {node(2)})
        self.expect(hosts, [*flags, "--fault=at 0s: pause 3s n2", delay], {node(2)})

    def test_a_delayed_path_is_found_whether_or_not_its_node_was_late(self) -> None:
        path: Cause = ("pair", ("n1", "n2"), None)
        flags = ["--bw", "--duration=200ms", "--sim-bandwidth=1G"]
        flags.append("--fault=on n1 packet 1.. to n2: delay 500us")
        for more in ("-C50", "--fault=at 0s: pause 1s n2"):
            self.expect(hosts_file(6, 1, 3), [*flags, more], {path})

    def test_a_freeze_that_one_rail_sees_is_that_of_the_node(self) -> None:
        flags = ["--bw", "--duration=200ms", "--sim-bandwidth=1G", "--fault=at 560ms: pause 1s n1"]
        self.expect(hosts_file(6, 2, 3), flags, {node(1)}, "cut-off")

    def test_a_freeze_in_a_bandwidth_test_is_no_loss(self) -> None:
        report = self.report(hosts_file(8, 1, 4), *self.SLOW_TESTS, "--fault=at 1s: pause 2s n5")
        self.assertEqual(causes_in(report), {node(5)})
        self.assertNotIn("retransmission", report["suspects"][0]["why"])

    def test_one_slow_uplink_is_still_found(self) -> None:
        flags = ["--bw", "--sim-switch=spines=4,uplink=100G"]
        flags.append("--fault=on leaf1/spine0 packet 1..: duplicate")
        self.expect(hosts_file(16, 1, 4), flags, {LEAF1_UPLINKS})


class ShallowQueues(Verdicts):
    def test_a_rate_that_the_queue_explains_makes_no_suspect(self) -> None:
        for flags in (["-S1K", "--txdepth=64"], ["--txdepth=1"]):
            report = self.report(hosts_file(6, 1, 3), "--bw", *flags)
            self.assertEqual((causes_in(report), report["ok"]), (set(), True), flags)
            self.assertIn("may not fill a link", report["warnings"][0])

    def test_a_lower_rate_does(self) -> None:
        self.expect(hosts_file(6, 1, 3), ["--bw", "--txdepth=2", slow("20G", "n1")], {node(1)})


class LargeSizes(Verdicts):
    def test_the_nodes_serve_the_sizes_that_they_ask_for(self) -> None:
        self.expect(hosts_file(2, 1), ["--sizes=64,17M", "-C1"], set())
        self.expect(hosts_file(2, 1), ["--bw", "-S17M", "--duration=1ms"], set())

    def test_a_round_that_takes_long_to_drain_has_its_link_to_itself(self) -> None:
        flags = ["--bw", "--duration=50ms", "--sim-bandwidth=25G", "-S4M", "--txdepth=64"]
        self.expect(hosts_file(4, 1), flags, set())


if __name__ == "__main__":
    main()
