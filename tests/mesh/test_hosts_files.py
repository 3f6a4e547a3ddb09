"""The hosts files and topologies that rping --mesh reads, tried on the simulator."""

import json
import random

from mesh.clusters import healthy_row, hosts_file
from tools.harness import RPING, Case, Done, Word, main, run, sim, sim_json


class HostsCase(Case):
    def mesh(self, text: str | bytes, *flags: Word) -> Done:
        return sim("--mesh", self.write("hosts", text), "-C1", *flags)

    def nics(self, text: str | bytes, *flags: Word) -> str:
        """The node, address and switch of each NIC, or else the error."""
        report = sim_json("--mesh", self.write("hosts", text), "-C1", *flags)
        keys = ("node", "address", "switch")
        found = [[nic[key] for key in keys if key in nic] for nic in report.get("nics", [])]
        return "; ".join(" ".join(words) for words in found) or str(report["error"])

    def warnings(self, text: str, *flags: Word) -> list[str]:
        report = sim_json("--mesh", self.write("hosts", text), "-C1", *flags)
        return [each.replace(f"{self.scratch}/", "") for each in report["warnings"]]


class HostsFiles(HostsCase):
    def test_it_takes_what_people_type(self) -> None:
        plain = self.mesh("a 10.0.0.1 10.1.0.1\nb 10.0.0.2 10.1.0.2\n", "--json")
        self.check(plain, 0)
        typed = "\ufeff# rack 1\r\n\r\n a,10.0.0.1,\t10.1.0.1 # spare\r\nb\t10.0.0.2, 10.1.0.2"
        self.assertEqual(self.mesh(typed, "--json").stdout, plain.stdout)
        self.assertEqual(self.mesh(typed.encode("utf-16-le"), "--json").stdout, plain.stdout)
        self.check(self.mesh("a a-ib0 a-ib1\nb b-ib0 b-ib1\n"), 0, "4 pairs: 4 ok")

    def test_a_list_with_a_line_for_each_processor_keeps_its_line_numbers(self) -> None:
        lines = "n08\n" * 50_000 + "n09\nn08\n" * 25_000
        self.assertEqual(self.nics(lines), "n08 192.0.2.1; n09 192.0.2.2")
        self.assertIn("hosts:100001: ", self.nics(lines + "n10 colour=red\n"))

    def test_what_would_lose_a_node_or_test_a_bmc_is_refused(self) -> None:
        tree = "- topology: t\n  tree:\n    switches:\n    - "
        for text, words in [
            ("Host,Rail 0\na,10.0.0.1\n#N/A,10.0.0.2\nc,10.0.0.3\n", "3: the first cell is '#N/A'"),
            ("a;10.0.0.1\nb;10.0.0.2\n#REF!;10.0.0.3\n", "3: the first cell is '#REF!'"),
            ("a 10.0.0.1\nb 10.0.0.2\n#NUM! 10.0.0.3\n", "3: the first cell is '#NUM!'"),
            ("n1 n1-bmc n1-ib0\nn2 n2-bmc n2-ib0\n", "1: 'n1-bmc' is no rail"),
            ("n1 10.0.0.1 \\\n 10.1.0.1\nn2 10.0.0.2\n", "1: a line cannot go on"),
            ("n1 slots = 8\nn2\n", "1: write a setting such as slots=8 without blanks"),
            ("SwitchName = a Nodes = n[1-2]\n", "without blanks round the '='"),
            ('["n1","n2"]\n', "seems to be JSON"),
            (tree + "{switch: a, nodes: n1,n2}\n", "4: 'n2' is read as a key"),
            (tree + "{switch: a, node: n1}\n", "did you mean 'nodes'"),
            (tree + "{switch: a, nodes: n1}\n---\n- topology: u\n", "6: this is a second YAML"),
        ]:
            self.assertIn(words, self.nics(text), text)

    def test_two_interfaces_of_a_node_in_etc_hosts_are_no_two_nodes(self) -> None:
        for one, other in [
            ("n1-ib0", "n1-bmc"),
            ("n1-mgmt", "n1-data"),
            ("n1-data", "n1-ipmi"),
            ("n1", "n1bmc"),
            ("n1hsn0", "n1hsn1"),
            ("node01", "node01ib"),
        ]:
            self.assertIn("seems to be the node of", self.nics(f"10.0.0.1 {one}\n10.1.0.1 {other}"))
        for one, other in [
            ("r1-mgmt", "r1-gpu"),
            ("dc1-admin", "dc1-store"),
            ("r1-admin1", "r1-admin2"),
            ("n1a", "n1b"),
        ]:
            nics = self.nics(f"10.0.0.1 {one}\n10.0.0.2 {other}\n")
            self.assertEqual(nics, f"{one} 10.0.0.1; {other} 10.0.0.2")

    def test_a_remark_in_a_heading_changes_no_rail(self) -> None:
        rows = "\na,10.1.0.1/24,10.0.0.1/24\nb,10.1.0.2/24,10.0.0.2/24\n"
        for header in (
            "Host,Rail 1 IP/mask,Rail 0 IP/mask",
            "Host,Rail 1 IP (with netmask),Rail 0 IP (with netmask)",
            "Host,Rail 1 IP (+mask),Rail 0 IP (incl. netmask)",
            "Host,IP/mask 2,IP/mask 1",
            "Host,Rail 1 (mlx5_0),Rail 0 (mlx5_1)",
        ):
            nics = self.nics(header + rows)
            self.assertEqual(nics, "a 10.0.0.1; a 10.1.0.1; b 10.0.0.2; b 10.1.0.2", header)
        for header in ("Host,IP 1,IP 2 (BMC/mask)", "Host,ib0 IP,ib0 IP (netmask)"):
            self.assertEqual(self.nics(header + rows), "a 10.1.0.1; b 10.1.0.2", header)
        self.assertIn("a comment and no header", self.warnings("#Host,Rail 1,Rail 0" + rows)[0])

    def test_a_repeated_address_is_ignored_with_a_warning(self) -> None:
        (warning,) = self.warnings("10.0.0.1 slots=8\n10.0.0.1 slots=8\n10.0.0.2\n10.0.0.2\n")
        self.assertIn("2: '10.0.0.1' comes again", warning)

    def test_the_name_of_a_job_is_no_node(self) -> None:
        nics = self.nics("#N/A is no job\nJOBID Name NODES NodeList\n12 train 2 n[1-2]\n")
        self.assertEqual(nics, "n1 192.0.2.1; n2 192.0.2.2")

    def test_each_form_gives_what_its_author_meant(self) -> None:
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
            ("n08 np=8\nn09 np=8 gpus=4\n", names),
            ("10.0.0.1 a\n10.0.0.2 a-2\n", one.replace("b", "a-2")),
            ("Asset tag,Rack,System,ib0\nt1,r1,a,10.0.0.1\nt2,r2,b,10.0.0.2", one),
            ("Host,ib0 hostname,ib0 IP\na,a-ib,10.0.0.1\nb,b-ib,10.0.0.2", one),
            ("# Management node\na 10.0.0.1\nb 10.0.0.2", one),
            (
                "# nodes under spine1\n"
                "a 10.0.0.1 10.1.0.1 switch=x,y\nb 10.0.0.2 10.1.0.2 switch=x,y",
                two,
            ),
            ("10.0.0.1 a\n10.0.0.2 a-new\n", one.replace("b", "a-new")),
            ("Host,Switch,Notes\nn08,s0,\nn09,s1,IB node\n", leaves),
            ("Host,Switch\nserver,leaf0\nb,leaf0", "server 192.0.2.1 leaf0; b 192.0.2.2 leaf0"),
            (
                "Host,IP,IP2,L1 switch\na,10.0.0.1,10.1.0.1,x\nb,10.0.0.2,10.1.0.2,x",
                two.replace("y", "x"),
            ),
            ("root@n08\nroot@n09", names),
            ("host,host_ip\na,10.0.0.1\nb,10.0.0.2", one),
            ("Host,Admin eth0,eth1\na,10.9.0.1,10.0.0.1\nb,10.9.0.2,10.0.0.2", one),
            ("a 10.0.0.1\na-admin 10.0.0.2", one.replace("b", "a-admin")),
            ('Host,Rack,Leaf,Notes\nn08,Rack #1,s0,"new, ok"\nn09, Rack #2, s1, ok', leaves),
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
            self.assertEqual(self.nics(text), meant, text)
        self.assertEqual(
            self.nics("n08\nn09\n", "--topology", self.write("conf", topology)), leaves
        )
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
            ("n[3-1]", "expected ranges that count up"),
            ("n[1-999][1-999]", "at most 4,096 nodes"),
            (good + "c 10.0.0.3 swich=x", "unknown key 'swich'"),
            (good + "c 10.0.0.3 switch=x", "hosts:1: 'a' has no switch=, but line 4 has"),
            ("NodeName=n[1-2] CPUs=64", "hosts:1: this is a line of slurm.conf"),
            ("a 10.0.0.1\n", "at least two nodes"),
            ('Host,IP,Notes\na,10.0.0.1,"open\nb,10.0.0.2,', "hosts:2: a cell opens a quote"),
            ("Host,ib0,ib1\na,10.0.0.1,\nb,10.0.0.2,10.1.0.2", "hosts:2: column 3, under 'ib1'"),
            ("Host BMC ib0\na 10.9.0.1 10.0.0.1\nb 10.0.0.2", "hosts:3: the line has 2 words"),
            ("Host,IP\na,10.0.0.1:7174\nb,10.0.0.2:7174", "hosts:2: '10.0.0.1:7174' is neither"),
            ("gpu[1-2],cpu[1-2]", "hosts:1: 'cpu[1-2]' may be more nodes, or the rails of"),
            ("n[1-2],login[1-2]", "hosts:1: 'login[1-2]' may be more nodes"),
            ("gpu[1-2],biggpu[1-2]", "hosts:1: 'biggpu[1-2]' may be more nodes"),
            ("rack1n[1-2],rack2n[1-2]", "hosts:1: 'rack2n[1-2]' may be more nodes"),
            ("gpu1,cpu1\ngpu2,cpu2", "hosts:1: 'cpu1' may be more nodes"),
            ("gpu1,gpu1-ib,bigmem7\ngpu2,gpu2-ib,bigmem8", "hosts:1: 'bigmem7' may be more nodes"),
            ("gpu01,gpu02\ngpu03,gpu04", "hosts:1: 'gpu02' may be more nodes, or the rails of"),
            (good + "Hostname,IP\nc,10.0.0.3", "hosts:4: this is a header"),
            (good + "c n/a", "hosts:4: 'n/a' is no address"),
            ("Host,ib0\na,10.0.0.1\nb,TBD", "hosts:3: 'TBD' is no address"),
            ("10.0.0.1 n1\n10.8.0.1 n1-data", "hosts:2: 'n1-data' seems to be the node of line 1"),
            ("10.8.0.1 ib-n1\n10.0.0.1 n1", "hosts:1: 'ib-n1' seems to be the node of line 2"),
            (good + "a-bmc 10.8.0.1", "hosts:4: 'a-bmc' seems to be the node of line 1"),
            ("# Host BMC IP ib0\n# rack 1\n\na 10.9.0.1 10.0.0.1", "hosts:1: this is a comment"),
            ("# Host,BMC,ib0\na 10.9.0.1 10.0.0.1 switch=x", "'BMC' would be tested as a rail"),
            ("| Host | ib0 |\n| a | 10.0.0.1 |", "hosts:2: put commas between the cells"),
            ("[gpu]\ngpu1", "hosts:1: '[gpu]' seems to be from an Ansible inventory"),
            ("gpu[01:04]", "write a range as in node[01-16]"),
            ("n1 8\nn2 8", "hosts:1: '8' is no address"),
            ("n1 n2 n3", "names with commas between them"),
            ("Host,ib0,,Host,ib0\na,10.0.0.1,,b,10.0.0.2", "two columns are headed 'Host'"),
            ("Host,IPv4,ib0\na,10.9.0.1,10.0.0.1", "whether 'IPv4', 'ib0' are all rails"),
            ("Host,IB IP,IB subnet\na,10.0.0.1,10.0.0.0/31", "'IB subnet' are all rails"),
            ("Host,ToR,ib0,ib1,Leaf\na,t,10.0.0.1,10.1.0.1,x", "those of the rails' network"),
            ("Host,IPv4,IPv6\na,10.0.0.1,fd00::1", "whether 'IPv4', 'IPv6' are all rails"),
            ("PK\x03\x04", "hosts:1: this is a binary file"),
            (hosts_file(4097, 1), "hosts:4097: over the limit of 4,096 nodes"),
            (hosts_file(2, 33), "hosts:1: over the limit of 32 rails"),
        ]:
            with self.subTest(phrase):
                self.check(self.mesh(text), 2, phrase)

    def test_utf16_is_decoded_whole_or_refused(self) -> None:
        text = "\ufeff\U00020bb7 10.0.0.1\nb 10.0.0.2\n"
        for encoding in ("utf-16-le", "utf-16-be"):
            self.assertEqual(self.nics(text.encode(encoding)), "\U00020bb7 10.0.0.1; b 10.0.0.2")
        broken = (text + "\ud800c 10.0.0.3\n").encode("utf-16-le", "surrogatepass")
        self.check(self.mesh(broken), 2, "this is a binary file")

    def test_commas_part_the_nodes_of_a_hostlist_but_not_rails_by_name(self) -> None:
        for text, nodes in [
            ("gpu[01-02],cpu[05-06]", "gpu01 gpu02 cpu05 cpu06"),
            ('"gpu[01,03],login"', "gpu01 gpu03 login"),
            ("n1,n10,n11", "n1 n10 n11"),
            ("a[1-2],b3\nc[4-5],d[7-8]", "a1 a2 b3 c4 c5 d7 d8"),
            ("n[1-2],n[1-2]-a,n[1-2]-b", "n1 n1 n2 n2"),
            ("node[1-2],ib[1-2]", "node1 node2"),
            ("n[1-2],ibn[1-2],n-ib[1-2],fast-n[1-2]", "n1 n1 n1 n2 n2 n2"),
            ("gpu[1-2] fast[5-6]", "gpu1 gpu2"),
            ("server ib-server\nclient ib-client", "server client"),
        ]:
            found = [nic.split()[0] for nic in self.nics(text).split("; ")]
            self.assertEqual(found, nodes.split(), text)

    def test_the_first_node_is_not_taken_for_a_header(self) -> None:
        for text, nodes in [
            ("rdma-node-a\nrdma-node-b\nrdma-node-c", "rdma-node-a rdma-node-b rdma-node-c"),
            ("roce-server\nroce-client1\nroce-client2", "roce-server roce-client1 roce-client2"),
            *[(f"{name}\nb\nc", f"{name} b c") for name in ("hca-a", "ib_a", "rdmaA", "rdma-ib")],
            ("rdma-a,rdma-b,rdma-c", "rdma-a rdma-b rdma-c"),
            ("rdma-a\n10.0.0.2\n10.0.0.3", "rdma-a 10.0.0.2 10.0.0.3"),
            ("rdma-a roce-a\nrdma-b 10.0.0.2\nrdma-c 10.0.0.3", "rdma-a rdma-b rdma-c"),
            ("server roce-a\nclient roce-b\nspare roce-c", "server client spare"),
            ("server leaf-a\nclient leaf-b\nspare leaf-c", "server client spare"),
            ("host host-ib\ntarget target-ib", "host target"),
            ("name-server\nb\nc", "name-server b c"),
            ("Host,rail-a\nrdma-a,10.0.0.1\nrdma-b,10.0.0.2", "rdma-a rdma-b"),
            ("Host,ib-a\nrdma-a,rdma-a-ib\nrdma-b,rdma-b-ib", "rdma-a rdma-b"),
            ("hca1 ib1\nhca2 ib2\nhca3 ib3", "hca1 hca2 hca3"),
            ("client roce-b\nserver roce-a\nspare roce-c", "client server spare"),
            ("roce-server ib-server\nroce-client ib-client", "roce-server roce-client"),
            ("alpha #1 rdma node\nb\nc", "alpha b c"),
        ]:
            found = [nic.split()[0] for nic in self.nics(text).split("; ")]
            self.assertEqual(found, nodes.split(), text)

    def test_a_header_above_host_names_gets_a_warning(self) -> None:
        for text in ("IP\na\nb", "rdma\na\nb", "Hostname\na\nb", "Host,ib-a\na,a-x\nb,b-x"):
            self.assertEqual(self.nics(text), "a 192.0.2.1; b 192.0.2.2", text)
            self.assertIn(
                "hosts:1: the line is taken as a header, and no node", self.warnings(text)
            )

    def test_the_headings_of_sinfo_are_no_nodes(self) -> None:
        for text in (
            "NODELIST\nn[1-2]",
            "Fri Jan 1 12:00:00 2027\nNODELIST NODES STATE\nn1 1 idle\nn2 1 idle",
            "PARTITION AVAIL NODES STATE NODELIST\nbatch* up 2 idle n[1-2]",
            "NODELIST NODES PARTITION STATE\nn1 1 gpu* idle\nn2 1 gpu* alloc\nn2 1 long alloc",
        ):
            self.assertEqual(self.nics(text), "n1 192.0.2.1; n2 192.0.2.2", text)

    def test_rail_words_above_host_names_are_a_header(self) -> None:
        for header, separator in [("ib0,ib1", ","), ("ib0 ib1", " "), ("rail0\trail1", "\t")]:
            text = f"{header}\nn0-ib0{separator}n0-ib1\nn1-ib0{separator}n1-ib1"
            found = [nic.split()[0] for nic in self.nics(text).split("; ")]
            self.assertEqual(found, ["n0-ib0", "n0-ib0", "n1-ib0", "n1-ib0"], text)
        titled = "Cluster inventory\nHost,rail-a,rail-b\nn0,n0-a,n0-b\nn1,n1-a,n1-b"
        self.check(self.mesh(titled), 0, "2 nodes, 2 rails", "hosts:1: the line is above")
        for header in ("rdma_ip", "host-name"):
            self.assertEqual(self.nics(header + "\na\nb"), "a 192.0.2.1; b 192.0.2.2", header)
        for header in ("Rail_A", "Rail-A", "FabricA"):
            nics = self.nics(header + "\n10.0.0.1\n10.0.0.2")
            self.assertEqual(nics, "10.0.0.1 10.0.0.1; 10.0.0.2 10.0.0.2", header)
        for header in ("node-name,ip", "node-id,ib0"):
            text = header + "\nnode-a,10.0.0.1\nnode-b,10.0.0.2"
            self.assertEqual(self.nics(text), "node-a 10.0.0.1; node-b 10.0.0.2", header)

    def test_the_range_of_a_switch_counts_up_with_the_nodes(self) -> None:
        one = "n0 10.0.0.1 x0; n1 10.0.0.2 x1"
        two = "n0 10.0.0.1 x0; n0 10.1.0.1 y4; n1 10.0.0.2 x1; n1 10.1.0.2 y5"
        rails = "n[0-1] 10.0.0.[1-2] 10.1.0.[1-2] "
        for text, meant in [
            ("n[0-1] 10.0.0.[1-2] switch=x[0-1]", one),
            ("Host,ib0,Switch\nn[0-1],10.0.0.[1-2],x[0,1]", one),
            (rails + "switch=x[0-1] switch=y[4-5]", two),
            (rails + "switch=x[0-1],y[4-5]", two),
            (rails + "switch=x[0-1], y[4-5]", two),
            (rails + "switch=x,y[4-5]", two.replace("x0", "x").replace("x1", "x")),
            ("n[0-1] 10.0.0.[1-2] switch=x[A]", "n0 10.0.0.1 x[A]; n1 10.0.0.2 x[A]"),
        ]:
            self.assertEqual(self.nics(text), meant, text)
        done = self.mesh("n[0-3] switch=x[0-1]")
        self.check(done, 2, "hosts:1: 'n[0-3]' stands for 4 nodes, but 'x[0-1]' for 2")
        self.check(self.mesh("n[0-1] switch=x[1-0]"), 2, "hosts:1: expected ranges that count up")

    def test_a_word_that_may_be_no_host_name_or_switch_gets_a_warning(self) -> None:
        for text, phrase in [
            ("gpu01 gpu02\ngpu03 gpu04", "hosts:1: 'gpu02' is taken as a rail of 'gpu01'"),
            ("n1,n101\nn2,n102", "hosts:1: 'n101' is taken as a rail of 'n1'"),
            ("n1,gpu1\nn2,gpu2", "hosts:1: 'gpu1' is taken as a rail of 'n1'"),
            ("gpu[1-2],fast[1-2]", "hosts:1: 'fast[1-2]' is taken as a rail of 'gpu[1-2]'"),
            ("cpu[1-2],hpc-ib-[3-4]", "hosts:1: 'hpc-ib-[3-4]' is taken as a rail of 'cpu[1-2]'"),
            ("n1 10.0.0.1 n1.lan\nn2 10.0.0.2 n2.lan", "hosts:1: 'n1.lan' is taken as a host name"),
            ("n1 10.0.0.1\nn2 broken", "hosts:2: 'broken' is taken as a host name"),
            ("a 10.0.0.1 switch=x\nb 10.0.0.2 switch=TBD", "hosts:2: 'TBD' is taken as the name"),
        ]:
            (warning,) = self.warnings(text)
            self.assertIn(phrase, warning)
        for clean in ("a,a-fast\nb,b-fast", "n1,ib1\nn2,ib2", "a 10.0.0.1\nb b-ib0"):
            self.assertEqual(self.warnings(clean), [], clean)

    def test_a_node_with_odd_subnets_gets_a_warning(self) -> None:
        self.assertEqual(
            self.warnings(hosts_file(3, 2) + "x 10.1.0.9 10.0.0.9"),
            [
                "hosts:4: 'x' seems to have its addresses swapped: 10.1.0.9 on rail 0 is in the "
                "subnet of rail 1, and 10.0.0.9 on rail 1 is in the subnet of rail 0"
            ],
        )
        self.assertEqual(
            self.warnings("x 10.0.0.9 10.7.0.9\n" + hosts_file(3, 2)),
            ["hosts:1: 'x' has 10.7.0.9 on rail 1, where every other node is in 10.1.0.0/24"],
        )
        routed = "n[1-4] 10.0.[1-4].1 10.1.[1-4].1\n"
        self.assertIn("'x' seems to have", self.warnings(routed + "x 10.1.5.1 10.0.5.1")[0])
        for healthy in (routed, "n[1-4] 10.0.0.[1-4] 10.0.0.[5-8]", "n[1-4] 10.0.[1-4].1"):
            self.assertEqual(self.warnings(healthy), [], healthy)

    def test_endless_input_stops_at_its_limit(self) -> None:
        self.check(sim("--mesh", "/dev/zero"), 2, "the hosts file is over the limit of 8 MiB")
        self.check(self.mesh("a\nb", "--topology=/dev/zero"), 2, "over the limit of 8 MiB")
        self.check(self.mesh("Include /dev/zero"), 2, "hosts:1: /dev/zero: the included file is")
        self.check(self.mesh("Include hosts"), 2, "over the limit of 256 included files")
        self.check(run(RPING, "--merge", "/dev/zero"), 2, "over the limit of 256 MiB without")


class Tables(HostsCase):
    MEANT = "a 10.0.0.1; a 10.1.0.1; b 10.0.0.2; b 10.1.0.2"

    def table(self, header: str, row: str) -> str:
        """Nodes a and b. In `row`, N stands for the name and @ for 1 or 2."""
        rows = [row.replace("N", name).replace("@", nth) for name, nth in zip("ab", "12")]
        return "\n".join([header, *rows]) + "\n"

    def test_columns_are_found_by_their_headings_in_any_order(self) -> None:
        for header, row in [
            ("Hostname,Rail 1,Rail 0", "N,10.1.0.@,10.0.0.@"),
            ("ib10;ib2;Node", "10.1.0.@;10.0.0.@;N"),
            ("Host name\tFabric B\tFabric A", "N\t10.1.0.@\t10.0.0.@"),
            ("Host name Rail 1 Rail 0", "N 10.1.0.@ 10.0.0.@"),
            ("Node,Addresses", 'N,"10.0.0.@ 10.1.0.@"'),
            ("Host,mlx5_10,mlx5_2", "N,10.0.0.@,10.1.0.@"),
            ("Host A B", "N 10.0.0.@ 10.1.0.@"),
            ("HostName,IbIp1,IbIp0", "N,10.1.0.@,10.0.0.@"),
            ("Host  ib0  ib1\n----  ---  ---", "N 10.0.0.@ 10.1.0.@"),
            ("Host,ib0,ib1\n====,===,===", "N,10.0.0.@,10.1.0.@"),
        ]:
            self.assertEqual(self.nics(self.table(header, row)), self.MEANT, header)
            self.assertEqual(self.warnings(self.table(header, row)), [], header)
        by_address = self.table("IP,Switch,Hostname", "10.0.0.@,s@,N")
        self.assertEqual(self.nics(by_address), "a 10.0.0.1 s1; b 10.0.0.2 s2")

    def test_any_other_column_is_left_out_with_a_warning(self) -> None:
        for heading, cell in [
            ("BMC IP", "10.9.0.@"),
            ("BmcIp", "10.9.0.@"),
            ("mgmt_ip", "10.9.0.@"),
            ("XCC", "10.9.0.@"),
            ("gateway", "10.0.0.254"),
            ("Storage IP", "10.9.0.@"),
            ("Rail 0 next hop", "10.0.0.10@"),
            ("Rail 0 Peer IP", "10.0.0.10@"),
            ("Rail 0 VIP", "10.0.0.10@"),
            ("Subnet", "10.0.0.0/24"),
            ("Rack", "r@"),
            ("Switch port", "swp@"),
            ("Port", "swp@"),
            ("HCA", "mlx5_@"),
            ("Notes", '"was 10.5.0.@; see #4\nand ""mended"""'),
        ]:
            text = self.table(f"Hostname,{heading},Rail 0,Rail 1", f"N,{cell},10.0.0.@,10.1.0.@")
            self.assertEqual(self.nics(text), self.MEANT, heading)
            (warning,) = self.warnings(text)
            self.assertIn(f"hosts:1: these columns are left out: '{heading}'", warning)
        blanks = self.table("Rack Host BMC IP Rail 0 Rail 1", "r@ N 10.9.0.@ 10.0.0.@ 10.1.0.@")
        self.assertEqual(self.nics(blanks), self.MEANT)

    def test_a_hash_in_a_spreadsheets_cell_is_text(self) -> None:
        for header, row in [
            ("Hostname,Rail 0,Serial #,Rail 1", "N,10.0.0.@,S@,10.1.0.@"),
            ("Hostname,Rail 0,Port # on leaf,Rail 1", "N,10.0.0.@,swp@,10.1.0.@"),
            ("Hostname,Rail 0,# of GPUs,Rail 1", "N,10.0.0.@,8,10.1.0.@"),
            ("Hostname,NIC #1,NIC #2,BMC IP", "N,10.0.0.@,10.1.0.@,10.9.0.@"),
            ("Hostname NIC #1 NIC #2 BMC", "N 10.0.0.@ 10.1.0.@ 10.9.0.@"),
            ("Rack #;Host;ib0;ib1", "Rack #@;N;10.0.0.@;10.1.0.@"),
            ("#,Host,ib0,ib1", "@,N,10.0.0.@,10.1.0.@"),
            ("Host,Notes,ib0,ib1", "N,RMA # 1@,10.0.0.@,10.1.0.@"),
        ]:
            self.assertEqual(self.nics(self.table(header, row)), self.MEANT, header)
        names = self.table("ib0,Host", '10.0.0.@,"node #@"')
        self.assertEqual(self.nics(names), "node #1 10.0.0.1; node #2 10.0.0.2")

    def test_a_hash_that_cuts_off_a_cell_is_refused(self) -> None:
        for text, phrase in [
            ("Host,ib0\na,10.0.0.1\nb,#N/A", "under 'ib0', is cut off by the comment '#N/A'"),
            ("Host,ib0,Rack\na,10.0.0.1,r\nb,#N/A,r", "hosts:3: column 2, under 'ib0', is '#N/A'"),
            ("Host,ib0,Leaf\na,10.0.0.1,x #A\nb,10.0.0.2,x #B", "'x #A' and 'x #B' are both"),
            ("ib0,Host\n10.0.0.1,n #A\n10.0.0.2,n #B", "the name 'n' is already on line 2"),
        ]:
            self.check(self.mesh(text), 2, phrase)
        some = "Host,ib0,Leaf\na,10.0.0.1,x #new\nb,10.0.0.2,x #old\nc,10.0.0.3,x"
        self.check(self.mesh(some), 0, "hosts:3: 'x #new' and 'x #old' are both read as 'x'")

    def test_a_table_may_have_comments(self) -> None:
        for comment in (
            " # old",
            " # a, b",
            "# x",
            " #1 is bad, too",
            ",# x",
            "\n#c,10.0.0.3,10.1.0.3",
        ):
            text = self.table("Host,ib0,ib1" + comment, "N,10.0.0.@,10.1.0.@" + comment)
            self.assertEqual(self.nics(text), self.MEANT, comment)
        text = self.table("Host,ib0,Leaf # top, of rack", "N,10.0.0.@,x # new")
        self.assertEqual(self.nics(text), "a 10.0.0.1 x; b 10.0.0.2 x")

    def test_a_comment_behind_the_last_cell_may_start_with_a_digit(self) -> None:
        meant = "a 10.0.0.1 x; b 10.0.0.2 x"
        for header in (
            "Host,ib0,Switch",
            "Host,ib0,Switch,Notes",
            "Host,ib0,Switch #2 is the core",
        ):
            for comment in (
                " #4711 cable swapped",
                " #1",
                "#4711",
                " # bad, too",
                " #1, or 2",
                " #N/A",
            ):
                text = f"{header}\na,10.0.0.1,x\nb,10.0.0.2,x{comment}"
                self.assertEqual(self.nics(text), meant, text)
        for text in [
            "ib0,Host\n10.0.0.1,a #1\n10.0.0.2,b #2",
            "Host\tib0\n#\tspare\na\t10.0.0.1\nb\t10.0.0.2",
            "#\tHost\tib0\na\t10.0.0.1\nb\t10.0.0.2",
            ",Host,ib0\n,a,10.0.0.1\n,b,10.0.0.2\n#,c,10.0.0.3",
        ]:
            self.assertEqual(self.nics(text), "a 10.0.0.1; b 10.0.0.2", text)

    def test_a_full_row_keeps_its_hash_beside_shorter_rows(self) -> None:
        text = "Host,IP,Rack,Switch,Notes\na,10.0.0.1,r,x\nb,10.0.0.2,Rack #B,y,moved"
        self.assertEqual(self.nics(text), "a 10.0.0.1 x; b 10.0.0.2 y")
        for row in ("b,Gen #B,10.0.0.2,moved", "b, Gen #B, 10.0.0.2, moved", "b,G #B, 10.0.0.2,x"):
            text = "Host,Model,IP,Notes\na,m,10.0.0.1\n" + row
            self.assertEqual(self.nics(text), "a 10.0.0.1; b 10.0.0.2", row)
        # Only real nodes take a switch whose name a fault rule could not spell.
        for cells in ("Leaf #2,moved", '"Leaf #2"'):
            text = "Host,IP,Switch,Notes\na,10.0.0.1,x\nb,10.0.0.2," + cells
            self.check(self.mesh(text), 2, "on the simulator, a switch's name", "not 'Leaf #2'")

    def test_a_comment_without_the_shape_of_a_row_is_a_comment(self) -> None:
        for comment in ("#TODO: check n3, n4, n5", "##r2,c,10.0.0.3", "#see c,d,not 10.0.0.3"):
            text = f"Rack,Host,IP\n{comment}\nr1,a,10.0.0.1\nr1,b,10.0.0.2"
            self.assertEqual(self.nics(text), "a 10.0.0.1; b 10.0.0.2", comment)
            self.assertEqual(len(self.warnings(text)), 1, comment)  # That Rack is left out.

    def test_a_row_that_may_be_a_node_or_a_comment_is_refused(self) -> None:
        text = "Rack,Host,ib0\n{},c,10.0.0.3\nr1,a,10.0.0.1\n,b,10.0.0.2\n"
        for cell in ("#1", "#1041", "#A", "#EU", "#Rack 2"):
            self.check(self.mesh(text.format(cell)), 2, f"hosts:2: '{cell}' may be a cell under")
        by_name = "Rack,Host,ib0,Notes\n#1,c,c-ib\n,a,a-ib\n,b,b-ib"
        self.check(self.mesh(by_name), 2, "hosts:2: '#1' may be a cell under 'Rack'")
        half_quoted = text.format('"#1"') + "#1,d,10.0.0.4"
        self.check(self.mesh(half_quoted), 2, "hosts:5: '#1' may be a cell under 'Rack'")
        ragged = 'Rack,Host,Model,ib0,Notes\n#1,a,"x, y",10.0.0.1\n,b,,10.0.0.2\n,c,,10.0.0.3'
        self.check(self.mesh(ragged), 2, "hosts:2: '#1' may be a cell under 'Rack'")
        blanks = "Rack Host ib0\nr1 a 10.0.0.1\nr1 b 10.0.0.2\n#2 c 10.0.0.3"
        self.check(self.mesh(blanks), 2, "hosts:4: '#2' may be a cell under 'Rack'")
        self.assertEqual(self.nics(text.format('"#1"')), "c 10.0.0.3; a 10.0.0.1; b 10.0.0.2")
        for cell in ("# 1", "#r1", "#"):
            self.assertEqual(self.nics(text.format(cell)), "a 10.0.0.1; b 10.0.0.2", cell)

    def test_no_rail_is_put_on_the_switch_of_another_rail(self) -> None:
        for header, rail in [
            ("Rail 0,Rail 1,Rail 1 switch", "Rail 0"),
            ("Rail 0,Rail 1,Leaf (rail 0)", "Rail 0"),
            ("ib0,ib1,ib1 switch", "ib0"),
            ("ib0,ib1,Rail 1 switch", "ib0"),
            ("ib0,roce0,IB switch", "roce0"),
            ("ib0,roce0,Ethernet switch", "ib0"),
            ("Fabric A,Fabric B,Fabric B leaf", "Fabric A"),
            ("ens1f0,ens2f0,ens2f0 switch", "ens1f0"),
            ("Rail 0,Rail 1,Rail 1 switch,Rail 2 switch", "Rail 0"),
        ]:
            row = "N,10.0.0.@,10.1.0.@" + ",x" * (header.count(",") - 1)
            done = self.mesh(self.table("Host," + header, row))
            self.check(done, 2, "hosts:1: the column", f"hold the switches of '{rail}'")
        text = self.table("Host,Rail 0,Rail 1,Rail 1 switch", "N,10.0.0.@,10.1.0.@,x")
        self.assertEqual(self.nics(text, "--rails=rail1"), "a 10.1.0.1 x; b 10.1.0.2 x")
        self.check(self.mesh(text, "--rails=rail0"), 2, "hold the switches of 'Rail 0'")
        meant = "a 10.0.0.1 x; a 10.1.0.1 y; b 10.0.0.2 x; b 10.1.0.2 y"
        for switches in ("IB switch 1,IB switch 2", "Rail 0 switch,Rail 1 switch"):
            text = self.table("Host,ib0,ib1," + switches, "N,10.0.0.@,10.1.0.@,x,y")
            self.assertEqual(self.nics(text), meant, switches)

    def test_a_header_of_two_rows_is_refused(self) -> None:
        text = self.table(",BMC,,Rail 0,\nHost,MAC,IP,MAC,IP", "N,m,10.9.0.@,m,10.0.0.@")
        self.check(self.mesh(text), 2, "hosts:1: the header seems to have two rows")

    def test_a_header_may_sum_up_the_columns(self) -> None:
        meant = "a 10.0.0.1 x; a 10.1.0.1 y; b 10.0.0.2 x; b 10.1.0.2 y"
        for header in (
            "Host ib0 ib1 Rail 0 switch Rail 1 switch",
            "name Rail 0 IP Rail 1 IP ToR 0 ToR 1",
        ):
            self.assertEqual(
                self.nics(self.table(header, "N 10.0.0.@ 10.1.0.@ x y")), meant, header
            )
        text = self.table("Node Addresses Switch", "N 10.0.0.@ 10.1.0.@ x")
        self.assertEqual(self.nics(text), meant.replace("y", "x"))
        for header in ("Node BMC", "Node ib1 ib0 Switch Rack Row"):
            self.check(self.mesh(self.table(header, "N 10.0.0.@ 10.1.0.@")), 2, "do not line up")

    def test_the_order_of_the_columns_makes_no_difference(self) -> None:
        chance = random.Random(1)
        meant = "a 10.0.0.1 x; a 10.1.0.1 y; b 10.0.0.2 x; b 10.1.0.2 y"
        others = {"BMC IP": "10.9.0.@", "Gateway": "10.0.0.254", "Rack #": "r", "Serial": "S@"}
        for _ in range(60):
            rail = chance.choice(["Rail {}", "ib{}", "RoCE IP {}", "IP {}", "NIC #{}", "eth{}"])
            leaf = chance.choice(["Switch {}", "ToR{}", rail + " leaf"])
            columns = [(chance.choice(["Hostname", "node", "Host name"]), "N")]
            columns += [(rail.format(0), "10.0.0.@"), (rail.format(1), "10.1.0.@")]
            columns += [(leaf.format(0), "x"), (leaf.format(1), "y")]
            columns += chance.sample(sorted(others.items()), chance.randrange(4))
            chance.shuffle(columns)
            separator = chance.choice(",;\t")
            text = self.table(*(separator.join(cells) for cells in zip(*columns)))
            self.assertEqual(self.nics(text), meant, text)

    def test_what_is_assumed_is_said(self) -> None:
        for header, phrase in [
            ("Node list, March,,\n,,\nHost,ib0,ib1", "hosts:1: the line is above the header"),
            ("Host,Primary,Secondary", "taken as the rails: 'Primary', 'Secondary'"),
            ("name,subnet1,subnet2", "taken as the rails: 'subnet1', 'subnet2'"),
            ("name,leaf1,leaf2", "taken as the rails: 'leaf1', 'leaf2'"),
            ("IP,ib0,ib1", "the names are taken from 'IP'"),
            ("Host,eth0,ib0", "these columns are taken as the rails: 'eth0', 'ib0'"),
            ("Host,ib0,ens2f0np0", "these columns are taken as the rails: 'ib0', 'ens2f0np0'"),
            ("Host,eth0,bond1", "these columns are taken as the rails: 'eth0', 'bond1'"),
            ("name,rails", "the lines below it are read as a name, rails and switches"),
            ("Label,ib0,ib1", "the names are taken from 'Label'"),
            ("Host,Rail 1,Rail 2", "'Rail 1' is reported as rail 0"),
            ("Host,ib0,ib1,ib2", "these columns are empty, and left out: 'ib2'"),
            ("Host,Compute IB,Storage IB", "taken as the rails: 'Compute IB', 'Storage IB'"),
            ("Host,1G IP,100G IP", "taken as the rails: '1G IP', '100G IP'"),
        ]:
            text = self.table(header, "N,10.0.0.@,10.1.0.@")
            self.assertEqual(self.nics(text), self.MEANT, header)
            (warning,) = self.warnings(text)
            self.assertIn(phrase, warning)

    def test_rails_picks_among_ambiguous_headings(self) -> None:
        text = self.table("Host,IP,ib0,Back end", "N,10.9.0.@,10.1.0.@,10.0.0.@")
        self.check(self.mesh(text), 2, "hosts:1: the headings do not tell whether 'IP'", "--rails")
        self.assertEqual(self.nics(text, "--rails=back_end, IB0"), self.MEANT)
        self.check(self.mesh(text, "--rails=ib1"), 2, "headed 'ib1'; there are 'Host', 'IP'")
        self.check(self.mesh(text, "--rails=ib0,ib0"), 2, "has 'ib0' twice")
        self.check(self.mesh(hosts_file(2, 2), "--rails=ib0"), 2, "the file has no header")

    def test_two_columns_for_one_rail_are_refused(self) -> None:
        row = "N,10.0.0.@,10.1.0.@"
        text = self.table("Host,Rail 0 IP,Rail 0 old IP", row)
        self.check(self.mesh(text), 2, "whether 'Rail 0 IP', 'Rail 0 old IP' are all rails")
        self.assertEqual(self.nics(text, "--rails=rail0ip"), "a 10.0.0.1; b 10.0.0.2")
        for header in ("Host,ib0,roce0", "Host,HCA 0 port 1,HCA 0 port 2"):
            self.assertEqual(self.nics(self.table(header, row)), self.MEANT, header)

    def test_stray_quotes_take_in_no_row(self) -> None:
        for text in [
            'Host,ib0,Notes\na,10.0.0.1,"\nb,10.0.0.2,"\nc,10.0.0.3,\nd,10.0.0.4,',
            'Host;ib0;Notes\na;10.0.0.1;"old\nb;10.0.0.2;19"\nc;10.0.0.3;\nd;10.0.0.4;',
            'Rack,Host,ib0\n",a,a-ib\n",b,b-ib\nr2,c,c-ib\nr3,d,d-ib',
            'Rack,Host,ib0\n"r1,a,10.0.0.1\nr1",b,10.0.0.2\nr2,c,10.0.0.3\nr2,d,10.0.0.4',
            'Host,Notes,ib0\na,"old,10.0.0.1\nb,19",10.0.0.2\nc,,10.0.0.3\nd,,10.0.0.4',
            'Host,ib0,Notes,By\na,a-ib,"old\nb,b-ib,19"\nc,c-ib\nd,d-ib',
            'Host,Notes\na,"old\nb,19"\nc,\nd,',
            'Host,ib0,Notes,By\na,10.0.0.1,"old\nb,b-ib,19"\nc,10.0.0.3\nd,10.0.0.4',
        ]:
            self.check(self.mesh(text), 2, "hosts:2: a cell opens a quote that takes in the next")
        two_lines = self.table("Host,Addresses", 'N,"10.0.0.@\n10.1.0.@"')
        self.assertEqual(self.nics(two_lines), self.MEANT)

    def test_a_second_header_is_no_node(self) -> None:
        text = "Hostname,Rail0,Rail1\na,10.0.0.1,10.1.0.1\n{}\nb,10.0.0.2,10.1.0.2\n"
        self.assertEqual(self.nics(text.format("host name,RAIL 0,rail_1")), self.MEANT)
        for header in ("Hostname,Rail1,Rail0", "Node,ib0,ib1"):
            self.check(self.mesh(text.format(header)), 2, "hosts:3: this header differs from that")
        self.check(self.mesh("Host,IB\nserver,ib-server\nclient,ib-client"), 0, "2 nodes")

    def test_no_rail_is_put_on_the_switch_of_another_network(self) -> None:
        row = "N,10.0.0.@,10.1.0.@,e,i"
        text = self.table("Host,ib0,ib1,Ethernet switch,IB switch", row)
        self.assertEqual(self.nics(text), "a 10.0.0.1 i; a 10.1.0.1 i; b 10.0.0.2 i; b 10.1.0.2 i")
        self.assertIn("left out: 'Ethernet switch'", self.warnings(text)[0])
        text = self.table("Host,roce0,ib0,Ethernet switch,IB switch", row)
        self.assertEqual(self.nics(text), "a 10.0.0.1 e; a 10.1.0.1 i; b 10.0.0.2 e; b 10.1.0.2 i")
        text = self.table("Host,Rail 0,Rail 1,Ethernet switch,IB switch", row)
        self.check(self.mesh(text), 2, "only those of the rails' network")
        text = self.table("Host,Rail 0,Rail 1,Storage switch,Leaf", row)
        self.assertEqual(self.nics(text), "a 10.0.0.1 i; a 10.1.0.1 i; b 10.0.0.2 i; b 10.1.0.2 i")
        text = self.table("Host,Rail 0,Rail 1,Left leaf,Right leaf", row)
        self.assertIn("switches of the rails: 'Left leaf', 'Right leaf'", self.warnings(text)[0])

    def test_nor_on_a_switch_that_follows_another_networks_address(self) -> None:
        text = self.table("Host,Mgmt IP,Switch,ib0,ib1,Switch", "N,10.9.0.@,e,10.0.0.@,10.1.0.@,i")
        self.assertEqual(self.nics(text), "a 10.0.0.1 i; a 10.1.0.1 i; b 10.0.0.2 i; b 10.1.0.2 i")
        text = self.table("Host,BMC IP,Switch,ib0", "N,10.9.0.@,x,10.0.0.@")
        self.assertIn("taken as the switches of the rails: 'Switch'", self.warnings(text)[0])

    def test_each_rail_keeps_its_own_switch(self) -> None:
        meant = "a 10.0.0.1 x; a 10.1.0.1 y; b 10.0.0.2 x; b 10.1.0.2 y"
        for header, row in [
            ("Host,ib1,Switch,ib0,Switch", "N,10.1.0.@,y,10.0.0.@,x"),
            ("Host,ib1,ib0,ToR 0,ToR 1", "N,10.1.0.@,10.0.0.@,x,y"),
            ("Host,ib1,ib0,ToR 1,ToR 0", "N,10.1.0.@,10.0.0.@,y,x"),
            ("Host,ib1,ib0,ib0 switch,ib1 switch", "N,10.1.0.@,10.0.0.@,x,y"),
            ("Host,ib0,ib1,ToR 1,ToR 0", "N,10.0.0.@,10.1.0.@,y,x"),
        ]:
            text = self.table(header, row)
            self.assertEqual(self.nics(text), meant, header)
            self.assertEqual(self.nics(text, "--rails=ib1"), "a 10.1.0.1 y; b 10.1.0.2 y", header)
        for header, row in [
            ("Host,mlx5_1,mlx5_0,ToR 0,ToR 1", "N,10.0.0.@,10.1.0.@,x,y"),
            ("Host,Front,Back,Back switch,Front switch", "N,10.0.0.@,10.1.0.@,y,x"),
        ]:
            self.assertEqual(self.nics(self.table(header, row)), meant, header)


class Topologies(HostsCase):
    MEANT = "n0 192.0.2.1 s0; n1 192.0.2.2 s0; n2 192.0.2.3 s1"
    YAML = """---
- topology: racks
  cluster_default: true
  block:
    blocks:
      - block: b
        nodes: n[0-2]
- topology: fabric
  tree:
    switches:
      - switch: top
        children: s[0-1]
      - switch: s0
        nodes: n0,n1
      - {switch: s1, nodes: "n[2]"}
"""

    def test_each_of_slurms_forms_gives_the_leaves(self) -> None:
        self.write("more.conf", "SwitchName=s1 Nodes=n2\n")
        for text in [
            "SwitchName=s0 Nodes=n[0-1]\ninclude more.conf\n",
            "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[0-2] Switches=s[0-1]\n"
            "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[0-1]\n"
            "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n2\n"
            "SwitchName=s2 Level=0 LinkSpeed=1 Nodes=(null)\n",
            "BlockSizes=2,4\nBlockName=s0 Nodes=n[0-1]\nBlockName=s1 Nodes=n2\n",
            "BlockName=s0 BlockIndex=0 Nodes=n[0-1] BlockSize=2\n"
            "BlockName=s1 BlockIndex=1 Nodes=n2 BlockSize=2\n"
            "AggregatedBlock=s[0-1] BlockIndex=2 Nodes=n[0-2] BlockSize=4\n",
            self.YAML,
            "- topology: t\n  block:\n    blocks:\n    - {block: s0, nodes: 'n[0-1]'}\n"
            "    - {block: s1, nodes: n2}\n",
        ]:
            self.assertEqual(self.nics(text), self.MEANT, text)
            self.assertEqual(self.nics("n[0-2]", "--topology", self.write("t", text)), self.MEANT)
        self.assertIn(
            "hosts:8: of several topologies, only 'fabric' is used", self.warnings(self.YAML)
        )

    def test_only_a_node_of_the_mesh_must_be_under_one_leaf(self) -> None:
        conf = self.write("conf", "SwitchName=s0 Nodes=n[0-1],n3\nSwitchName=s1 Nodes=n[2-3]\n")
        self.assertEqual(self.nics("n[0-2]", "--topology", conf), self.MEANT)
        self.check(self.mesh("n[0-3]", "--topology", conf), 2, "conf:2: 'n3' is also under 's0'")

        def merge(nodes: int) -> Done:
            lines = "".join(line for node in range(nodes) for line in healthy_row(node, nodes))
            return run(RPING, "--merge", self.write("out", lines), "--topology", conf, "--json")

        nics = json.loads(merge(3).stdout)["nics"]
        self.assertEqual([nic["switch"] for nic in nics], ["s0", "s0", "s1"])
        self.check(merge(4), 2, "conf:2: 'n3' is also under 's0'")

    def test_no_output_replaces_an_included_file(self) -> None:
        text = "SwitchName=s0 Nodes=n[0-1]\n"
        leaves = self.write("leaves", text)
        self.write("middle", "Include leaves\n")
        top = self.write("top", "Include middle\n")
        mistyped = self.write("mistyped", "SwitchNme=s\nInclude gone\nInclude middle\n")
        hosts = self.write("hosts", "n[0-1]")
        lines = self.write("out", "".join([*healthy_row(0, 2), *healthy_row(1, 2)]))
        commands: list[list[Word]] = [
            ["--backend=sim", "--mesh", top],
            ["--backend=sim", "--mesh", top, "--rails=ib0"],
            ["--backend=sim", "--mesh", hosts, "--topology", top],
            ["--backend=sim", "--mesh", hosts, "--topology", mistyped],
            ["--backend=sim", "--mesh", self.scratch / "gone", "--topology", top],
            ["--merge", lines, "--topology", top],
            ["--merge", lines, "--topology", "/dev/stdin"],
        ]
        for command in commands:
            for flag in ("--html", "--junit", "--prometheus"):
                done = run(RPING, *command, flag, leaves, input=f"Include {leaves}\n")
                self.check(done, 2, f"{flag}: {leaves} is also")
                self.assertEqual(leaves.read_text(), text, command)

    def test_a_mistake_in_a_topology_is_refused_by_its_line(self) -> None:
        for text, phrase in [
            ("SwitchName=s Nodes=n[0-1]\nInclude gone.conf", "t:2: "),
            ("SwitchName=s Nodes=n[0-1]\nNodeName=n0", "t:2: expected SwitchName="),
            ("SwitchName=s Nodes=n0", "hosts:1: 'n1' is under no switch"),
            ("- topology: t\n  flat: true", "no topology is a tree or has blocks"),
            ("- topology: t\n  tree: a: b", "t:2: this is not Slurm's topology.yaml"),
            ("- topology: t\n  tree: 5", "this is not Slurm's topology.yaml"),
            ("- tree:\n    switches:\n    - nodes: n0", "t:3: expected 'switch:'"),
            (self.YAML.replace("n0,n1", "n0\n        nodes: n1"), "t:15: the key 'nodes' comes"),
            (self.YAML + "    switches: []", "t:16: the key 'switches' comes twice"),
            (self.YAML + "  topology: more", "t:16: the key 'topology' comes twice"),
        ]:
            self.check(self.mesh("n[0-1]", "--topology", self.write("t", text)), 2, phrase)


if __name__ == "__main__":
    main()
