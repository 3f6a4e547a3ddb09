"""rping --mesh on the simulator: the schedule and the words of the verdict."""

from pathlib import Path
from xml.etree import ElementTree

from mesh.clusters import causes_in, hosts_file
from tools.harness import Case, Done, Word, main, sim, sim_json


class Meshes(Case):
    def hosts(self, nodes: int = 8, rails: int = 2) -> Path:
        return self.write("hosts", hosts_file(nodes, rails))

    def mesh(self, *flags: Word) -> Done:
        return sim("--mesh", self.hosts(), "-C1", *flags)

    def test_a_small_mtu_is_named_with_its_evidence(self) -> None:
        done = self.mesh("--fault", "on n7 packet 1..: drop-over 1100")
        self.check(done, 1, "suspect: node n7", "1024 bytes pass, and those of 4096 fail", "MTU")
        self.check(done, 1, "112 pairs: 84 ok, 28 failed", "with what it sends")
        self.assertEqual(done.stdout.count("suspect:"), 1)

    def test_a_short_trouble_is_put_down_to_its_one_cause(self) -> None:
        flags: list[Word] = ["--mesh", self.hosts(), "--sim-nic=mlx5"]
        for fault, cause in [
            ("pause 15s n2", ("node", ("n2",), None)),
            ("link-down 2s n2/1", ("nic", ("n2",), 1)),
            ("link-down 20s n2", ("node", ("n2",), None)),
        ]:
            report = sim_json(*flags, f"--fault=at 1ms: {fault}")
            self.assertEqual(causes_in(report), {cause}, fault)

    def test_a_node_that_freezes_for_a_moment_is_named_with_any_number_of_rails(self) -> None:
        for rails in (1, 2, 3):
            flags: list[Word] = ["--mesh", self.hosts(8, rails), "--sim-nic=mlx5"]
            for moment in ("1ms", "3ms", "25ms"):
                report = sim_json(*flags, f"--fault=at {moment}: pause 15s n2")
                self.assertEqual(causes_in(report), {("node", ("n2",), None)}, (rails, moment))

    def test_two_lasting_bad_paths_that_meet_are_not_put_down_to_their_node(self) -> None:
        rules = [f"--fault=on n2 packet 1.. to {peer}: drop" for peer in ("n1", "n5")]
        report = sim_json("--mesh", self.hosts(8, 1), *rules)
        self.assertEqual({kind for kind, _, _ in causes_in(report)}, {"direction"})

    def test_many_dead_ports_are_each_named_though_a_path_is_bad_too(self) -> None:
        dead = [f"n{node}" for node in range(0, 12, 2)]
        rules = [f"--fault=at 0s: link-down {node}" for node in dead]
        rules.append("--fault=on n1 packet 1.. to n3: drop")
        causes = causes_in(sim_json("--mesh", self.hosts(12, 1), *rules))
        nodes = {("node", (node,), None) for node in dead}
        self.assertEqual(causes, nodes | {("direction", ("n1", "n3"), None)})

    def test_a_node_that_cannot_set_up_is_not_said_to_have_run_at_another_time(self) -> None:
        for verb in ("reg_mr", "create_qp"):
            rule = f"--fault=on n2 call {verb} 1..: fail ENOMEM"
            (suspect,) = sim_json("--mesh", self.hosts(), rule)["suspects"]
            why = (
                f"it could not set up its probes: {verb}: Cannot allocate memory (ENOMEM); of the "
            )
            self.assertEqual((suspect["node"], suspect["why"][: len(why)]), ("n2", why))
            self.assertNotIn("--wait", suspect["advice"])

    def test_slow_nodes_are_named_while_two_healthy_ones_are_left(self) -> None:
        for slow, nodes, rails in [(6, 8, 2), (6, 8, 1), (12, 16, 2), (14, 16, 1)]:
            rules = [f"--fault=on n{node} packet 1..: delay 100us" for node in range(slow)]
            report = sim_json("--mesh", self.hosts(nodes, rails), "--strict", *rules)
            expected = {("node", (f"n{node}",), None) for node in range(slow)}
            self.assertEqual((causes_in(report), report["ok"]), (expected, False), (slow, nodes))

    def test_the_only_two_nodes_that_share_a_switch_do_not_set_the_norm(self) -> None:
        text = hosts_file(8, 1, 1).replace("leaf1", "leaf0")
        rule = "--fault=on spine0 packet 1..: delay 30us"
        flags = ["--sim-switch=spines=1", "--strict", rule]
        self.check(sim("--mesh", self.write("hosts", text), *flags), 0, "mesh: ok")

    def test_a_single_ping_does_not_time_the_set_up(self) -> None:
        self.check(self.mesh("--sizes=64", "--sim-nic=mlx5", "--max-latency=50us"), 0, "112 ok")

    def test_cross_rail_adds_the_other_pairs(self) -> None:
        report = sim_json("--mesh", self.hosts(3, 2), "--cross-rail", "-C1")
        pairs = {(p["from"], p["rail"], p["to"], p["to_rail"]) for p in report["pairs"] if p["ok"]}
        self.assertEqual((len(pairs), report["times"]), (24, "modelled"))

    def test_each_bandwidth_round_has_its_server_to_itself(self) -> None:
        late = "--fault=at 0us: pause 100us n1"
        report = sim_json("--mesh", self.hosts(6, 1), "--bw", "-C1", late)
        self.assertGreater(min(pair["gbps"] for pair in report["pairs"]), 80)
        self.check(self.mesh("--bw", "--min-bandwidth=200Gb/s"), 1, "112 missed a limit")

    def test_control_verbs_take_time_that_no_measurement_includes(self) -> None:
        def seconds(nic: str) -> float:
            trace = self.scratch / "trace"
            limits = ["--strict", "--max-latency=20us", "--min-bandwidth=90G"]
            flags = ["--bw", "--duplex", f"--sim-nic={nic}", f"--trace={trace}", *limits]
            self.check(sim("--mesh", self.hosts(5, 2), *flags), 0, "40 ok")
            return float(trace.read_text().splitlines()[-1].split()[0]) / 1e6

        # Each NIC makes eight connections, and each of those takes more than ten verbs of 300 us.
        self.assertGreater(seconds("mlx5"), seconds("generic") + 8 * 10 * 300e-6)

    def test_each_profile_has_its_drivers_counters(self) -> None:
        for nic, name in [
            ("mlx5", "link_down_events_phy"),
            ("irdma", "mac_local_faults.nic"),
            ("bnxt", "link_down_events"),
            ("rxe", "link_downed"),
        ]:
            flags = [f"--sim-nic={nic}", "--strict", "--fault=at 1us: link-down 1ms n3/1"]
            self.check(self.mesh(*flags), 1, "n3 rail 1", f"{name} +1")

    def test_nodes_may_start_a_minute_apart(self) -> None:
        self.check(self.mesh("--fault=at 0us: pause 60s n3"), 0, "112 ok")

    def test_dead_and_frozen_nodes_cost_one_timeout_between_them(self) -> None:
        rules = ["at 0us: crash n1", "at 0us: crash n2", "at 0us: pause 1h n5", "at 0us: crash n6"]
        trace = self.scratch / "trace"
        flags = ["--wait=0", "--timeout=10", f"--trace={trace}", *(f"--fault={r}" for r in rules)]
        report = sim_json("--mesh", self.hosts(9, 1), "--bw", *flags)
        self.assertEqual(causes_in(report), {("node", (f"n{n}",), None) for n in (1, 2, 5, 6)})
        lines = trace.read_text().splitlines()
        times_us = [float(each.split()[0]) for each in lines if " n0/0 " in each]
        # The frozen node wakes after an hour, and the adapter turns it away.
        self.assertLess(max(time for time in times_us if time < 3600e6), 12e6)

    def test_a_node_that_dies_midway_is_the_only_suspect(self) -> None:
        report = sim_json("--mesh", self.hosts(), "--fault=on n4/0 packet 200: crash")
        self.assertEqual(causes_in(report), {("node", ("n4",), None)})
        self.assertIn("fell silent after", report["suspects"][0]["why"])

    def test_a_suspect_is_in_the_headline_and_fails_a_strict_run(self) -> None:
        page, junit = self.scratch / "page.html", self.scratch / "junit.xml"
        lossy: list[Word] = ["--mesh", self.hosts(), "--bw", "--fault=on n7 packet 1%: drop"]
        self.check(sim(*lossy, "--html", page), 0, "mesh: passed, but with 1 suspect")
        self.assertRegex(page.read_text(), r"but with 1 suspect</span></h1>.*20\d\d-.* by: rping ")
        self.assertIn("n7 rail 1: sim1 port 1, 10.1.0.8", page.read_text())
        self.check(sim(*lossy, "--strict", "--junit", junit), 1, "--strict: 1 suspect")
        cases = ElementTree.parse(junit).iter("testcase")
        failed = [case.get("name") for case in cases if case.find("failure") is not None]
        self.assertEqual(failed, ["the mesh", "node n7"])
        self.check(self.mesh("--bw", "--duplex", "--strict"), 0, "mesh: ok")

    def test_the_sender_and_the_receiver_are_told_apart(self) -> None:
        to_n7 = [f"--fault=on n{node} packet 1% to n7: drop" for node in range(7)]
        for flags, words in [
            (["--fault=on n7 write 1..: corrupt"], "what it sends"),
            (["--fault=on n7 write 1..: corrupt", "--bw"], "what it sends"),
            (["--fault=on n7 read 1..: corrupt"], "what is sent to it"),
            (["--fault=on n7 packet 1%: drop"], "what it sends"),
            (["--fault=on n7 packet 1%: drop", "--bw"], "what it sends"),
            ([*to_n7, "--bw"], "what is sent to it"),
        ]:
            (suspect,) = sim_json("--mesh", self.hosts(), *flags)["suspects"]
            self.assertEqual((suspect["node"], words in suspect["why"]), ("n7", True), flags)

    def test_a_link_claims_only_what_it_shows(self) -> None:
        self.check(self.mesh("--fault=on n1/1 packet 1.. to n2: drop"), 1, "of the 2 pairs that")
        slow = self.mesh("--fault=on n1 packet 1.. to n2: delay 200us")
        self.check(slow, 0, "the path between n1 and n2", "may be in one direction alone")

    def test_rounds_show_when_a_link_flapped(self) -> None:
        flags: list[Word] = ["--mesh", self.hosts(), "--every=5s", "--timeout=1s"]
        report = sim_json(*flags, "--fault=at 9s: link-down 2s n3/1")
        self.assertEqual(causes_in(report), {("nic", ("n3",), 1)})
        self.assertEqual(report["suspects"][0]["causes"], ["flapping", "link-errors"])
        flaps = {(f["failures"], f["passes"], f["first_round"]) for f in report["flaps"]}
        self.assertEqual((len(report["flaps"]), flaps), (14, {(1, 3, 3)}))
        self.check(sim(*flags, "--rounds=2", "--strict"), 0, "112 ok")

    def test_a_fabric_at_half_rate_is_a_suspect(self) -> None:
        slow = ["--sim-switch=leaves=8,spines=1,uplink=50G", "--bw"]
        done = sim("--mesh", self.hosts(8, 1), *slow, "--strict")
        self.check(done, 1, "suspect: the whole fabric", "% of their links' 100 Gb/s")

    def test_with_two_switches_neither_is_singled_out(self) -> None:
        hosts = self.write("hosts", hosts_file(4, 1, 2))
        done = sim("--mesh", hosts, "--fault=on leaf1/spine0 packet 1..: drop")
        self.check(
            done, 1, "the uplinks of leaf0 or leaf1", "of 64 connections failed", "cannot see"
        )

    def test_a_small_cluster_under_load_has_its_figures_and_its_cause(self) -> None:
        hosts, page = self.write("hosts", hosts_file(4, 1, 2)), self.scratch / "page.html"
        flags = ["--load=all", "--sim-bandwidth=5G", "--sim-switch=buffer=256k,pfc=off,ecn=off"]
        done = sim("--mesh", hosts, *flags, "--html", page)
        self.check(done, 0, "incast: a NIC takes", "; fairness ", "PFC is missing for ToS 0")
        self.assertIn("<h2>Under load</h2>", page.read_text())

    def test_a_healthy_cluster_with_slow_links_passes_under_load(self) -> None:
        flags = ["--strict", "--load=incast", "--sim-bandwidth=10G"]
        self.check(sim("--mesh", self.hosts(4, 1), *flags), 0, "mesh: ok")

    def test_the_metrics_count_each_pairs_failures(self) -> None:
        metrics = self.scratch / "mesh.prom"
        flags: list[Word] = ["--every=30s", "--rounds=2", "--prometheus", metrics]
        self.check(self.mesh("--fault=on n1/1 packet 1.. to n2: drop", *flags), 1)
        labels = 'node="n1",rail="1",peer="n2",peer_rail="1"'
        self.assertIn(f"simverbs_mesh_pair_failures_total{{{labels}}} 2\n", metrics.read_text())

    def test_a_large_mesh_is_paced_and_finds_the_same(self) -> None:
        report = sim_json("--mesh", self.hosts(20, 4), "--bw", "--fault=at 0s: link-down n9/2")
        self.assertEqual(causes_in(report), {("nic", ("n9",), 2)})
        self.assertEqual((report["counts"]["failed"], report["counts"]["outlier"]), (38, 0))

    def test_a_rule_must_name_a_node_and_fire(self) -> None:
        self.check(self.mesh("--fault=on n77 packet 1: drop"), 2, "n77")
        self.check(self.mesh("--fault=on n1 send 1 to n2: flush"), 2, "needs packet or cm")
        self.check(self.mesh("--fault=on n1 packet 99999 to n2: drop"), 1, "never fired")

    def test_flags_that_do_not_fit_are_refused(self) -> None:
        for flag in ("-c", "--rlat", "--explore=all", "--rounds=2", "--min-bandwidth=1", "-C0"):
            self.check(sim("--mesh", self.hosts(), flag), 2, flag.split("=")[0].rstrip("0"))
        self.check(sim("--cross-rail"), 2, "need --mesh")


if __name__ == "__main__":
    main()
