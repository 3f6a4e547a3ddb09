"""rping --mesh on the simulator: the hosts file, the schedule and the words of the verdict."""

from pathlib import Path
from xml.etree import ElementTree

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

    def test_each_form_gives_what_its_author_meant(self) -> None:
        def nics(text: str, *flags: Word) -> str:
            report = sim_json("--mesh", self.write("hosts", text), "-C1", *flags)
            keys = ("node", "address", "switch")
            found = [[nic[key] for key in keys if key in nic] for nic in report.get("nics", [])]
            return "; ".join(" ".join(words) for words in found) or report["error"]

        one, names = "a 10.0.0.1; b 10.0.0.2", "n08 192.0.2.1; n09 192.0.2.2"
        two = "a 10.0.0.1 x; a 10.1.0.1 y; b 10.0.0.2 x; b 10.1.0.2 y"
        leaves = "n08 192.0.2.1 s0; n09 192.0.2.2 s1"
        topology = "SwitchName=s0 Nodes=n[08]\nswitchname=s1 \\\n Nodes=n09\n"
        topology += "SwitchName=top Switches=s[0-1]\n"
        for text, meant in [
            ("Hostname,Rail 0,Rail 1\na,10.0.0.1,\nb,10.0.0.2,\n", one),
            ("sep=,\nname ip\na,,10.0.0.1/24\nb,,10.0.0.2/24\n", one),
            ("127.0.0.1 localhost\nff02::1 ip6-allnodes\n10.0.0.1 a a.lan\n10.0.0.2 b\n", one),
            ('"a 10.0.0.1"\n"b 10.0.0.2"\n', one),
            ('"a 1"," 10.0.0.1"\nb;10.0.0.2\n', one.replace("a", "a 1")),
            ("10.0.0.1\n10.0.0.2\n", "10.0.0.1 10.0.0.1; 10.0.0.2 10.0.0.2"),
            ("10.0.0.1 10.0.0.1\n10.0.0.2 10.0.0.2\n", "10.0.0.1 10.0.0.1; 10.0.0.2 10.0.0.2"),
            ("n08 slots=8\nn09 slots=8 max_slots=8\n", names),
            ("n08:4\nn08:4\nn09:4\n", names),
            ("n[08-09]\n", names),
            ("n[08,09] 192.0.2.[1-2]\n", names),
            ("a 10.0.0.1 switch=x 10.1.0.1 switch=y\nb 10.0.0.2 10.1.0.2 switch=x,y\n", two),
            ("Node,Address,Switch\nn08,192.0.2.1,s0\nn09,192.0.2.2,s1\n", leaves),
            ("Node,Leaf Switch,Address\nn08,s0,192.0.2.1\nn09,s1,192.0.2.2\n", leaves),
            ("Node,IP 0,ToR 0,IP 1,ToR 1\na,10.0.0.1,x,10.1.0.1,y\nb,10.0.0.2,x,10.1.0.2,y", two),
            ("Node,Fabric A,Notes\na,10.0.0.1,\nb,10.0.0.2,\n", one),
            ("IP,Hostname\n10.0.0.1,a\n10.0.0.2,b\n", one),
            (topology, leaves),
        ]:
            self.assertEqual(nics(text), meant, text)
        self.assertEqual(nics("n08\nn09\n", "--topology", self.write("conf", topology)), leaves)
        self.check(self.mesh("10.0.0.1 10.1.0.1\n10.0.0.2 10.1.0.2\n"), 0, "2 nodes, 2 rails")
        self.check(self.mesh("a\nb\n"), 0, "has names alone, so only one rail is tested")

    def test_a_name_that_does_not_resolve_is_that_nodes_failure(self) -> None:
        done = self.mesh("a\nb\nc.invalid\nd\n", "--load=incast")
        self.check(done, 1, "6 ok, 6 failed", "suspect: node c.invalid", "does not resolve")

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
            ("a,,10.1.0.1\nb,10.0.0.2,\n", "hosts:1: column 2 is empty"),
            ("10.0.0.1 a-ib0\n10.1.0.1 a-ib1\n", "hosts:2: 'a-ib1' seems to be the node of line 1"),
            ("n[1-3] 10.0.0.[1-2]", "stands for 3 nodes, but '10.0.0.[1-2]' for 2"),
            ("10.0.0.1,10.1.0.1,a\n10.0.0.2,10.1.0.2,b", "put the node's name first"),
            ("Node,IP,Serial\na,10.0.0.1,s1\nb,10.0.0.2,s2", "hosts:2: the header has a column"),
            ("Node,IP,Switch,Switch Port\na,10.0.0.1,x,e1\nb,10.0.0.2,x,e2", "not understood"),
            ("Node,Switch,Rail\na,x,a-ib\nb,y,b-ib", "the rails and then the switches"),
            ("Rack,Node,IP\nr,a,10.0.0.1\ns,b,10.0.0.2", "not understood"),
            ("n[3-1]", "expected ranges that count up"),
            ("n[1-999][1-999]", "at most 4,096 nodes"),
            (good + "c 10.0.0.3 swich=x", "did you mean 'switch'"),
            (good + "c 10.0.0.3 switch=x", "hosts:1: 'a' has no switch=, but line 4 has"),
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
