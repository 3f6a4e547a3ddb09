"""rping --mesh on the simulator: the hosts file, the schedule and the words of the verdict."""

from pathlib import Path

from mesh.clusters import causes_in, hosts_file
from tools.harness import Case, Done, Word, main, sim, sim_json


class HostsFiles(Case):
    def mesh(self, text: str | bytes, *flags: Word) -> Done:
        return sim("--mesh", self.write("hosts", text), "-C1", *flags)

    def test_it_takes_what_people_type(self) -> None:
        plain = self.mesh("a 10.0.0.1 10.1.0.1\nb 10.0.0.2 10.1.0.2\n", "--json")
        self.check(plain, 0)
        typed = "\ufeff# rack 1\r\n\r\n a,10.0.0.1,\t10.1.0.1 # spare\r\nb\t10.0.0.2, 10.1.0.2"
        self.assertEqual(self.mesh(typed, "--json").stdout, plain.stdout)
        self.assertEqual(self.mesh(typed.encode("utf-16-le"), "--json").stdout, plain.stdout)
        self.check(self.mesh("a a-ib0 a-ib1\nb b-ib0 b-ib1\n"), 0, "4 pairs: 4 ok")

    def test_a_mistake_is_refused_by_its_line(self) -> None:
        good = "a 10.0.0.1\n\nb 10.0.0.2\n"
        for text, phrase in [
            (good + "A 10.0.0.3", "hosts:4: the name 'A' is already on line 1"),
            (good + "c 10.0.0.2", "hosts:4: '10.0.0.2' is already on line 3"),
            (good + "c 10.0.0.3 10.1.0.3", "hosts:4: 'c' has 2 rails, but line 1 has 1"),
            ("c 10.0.0.3 10.1.0.3\n" + good, "hosts:1: 'c' has 2 rails"),
            (good + "c", "hosts:4: expected an address"),
            (good + "c 10.0.0.256", "hosts:4: '10.0.0.256' is neither"),
            (good + "c 127.0.0.1", "no other node can reach"),
            (good + "c 2001:db8::1", "another IP version"),
            (good + "c" * 65 + " 10.0.0.3", "limit of 64 bytes"),
            ("a 10.0.0.1\n", "at least two nodes"),
            (hosts_file(4097, 1), "hosts:4097: over the limit of 4,096 nodes"),
            (hosts_file(2, 33), "hosts:1: over the limit of 32 rails"),
        ]:
            with self.subTest(phrase):
                self.check(self.mesh(text), 2, phrase)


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

    def test_cross_rail_adds_the_other_pairs(self) -> None:
        report = sim_json("--mesh", self.hosts(3, 2), "--cross-rail", "-C1")
        pairs = {(p["from"], p["rail"], p["to"], p["to_rail"]) for p in report["pairs"] if p["ok"]}
        self.assertEqual((len(pairs), report["times"]), (24, "modelled"))

    def test_each_bandwidth_round_has_its_server_to_itself(self) -> None:
        late = "--fault=at 0us: pause 100us n1"
        report = sim_json("--mesh", self.hosts(6, 1), "--bw", "-C1", late)
        self.assertGreater(min(pair["gbps"] for pair in report["pairs"]), 80)
        self.check(self.mesh("--bw", "--min-bandwidth=200Gb/s"), 1, "112 missed a limit")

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

    def test_a_rule_must_name_a_node_and_fire(self) -> None:
        self.check(self.mesh("--fault=on n77 packet 1: drop"), 2, "n77")
        self.check(self.mesh("--fault=on n1 send 1 to n2: flush"), 2, "needs packet or cm")
        self.check(self.mesh("--fault=on n1 packet 99999 to n2: drop"), 1, "never fired")

    def test_flags_that_do_not_fit_are_refused(self) -> None:
        for flag in ("-c", "--rlat", "--explore=all", "--every=1s", "--min-bandwidth=1", "-C0"):
            self.check(sim("--mesh", self.hosts(), flag), 2, flag.split("=")[0].rstrip("0"))
        self.check(sim("--cross-rail"), 2, "need --mesh")


if __name__ == "__main__":
    main()
