"""The hosts files and topologies that rping --mesh reads, tried on the simulator."""

from mesh.clusters import hosts_file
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


if __name__ == "__main__":
    main()
