"""A mesh of three Soft-RoCE devices, each the only NIC of a node, and each with its own process."""

import json
from typing import Any

from mesh.clusters import causes_in
from stacks.guest import GuestCase, must, need_second_link
from tools.harness import RPING, finish, run

ADDRESSES = ["198.18.0.1", "198.18.0.2", "198.18.0.3"]


def mac_of(node: int) -> str:
    return f"02:00:00:00:01:0{node}"


class ThreeDevices(GuestCase):
    def setUp(self) -> None:
        """As in second-link, rules that come before the local table keep packets on the wire."""
        super().setUp()
        need_second_link()
        must("modprobe", "macvlan")
        self.add_interface("switch0")
        commands = []
        for node, address in enumerate(ADDRESSES):
            name, table = f"mesh{node}", 20 + node
            commands += [
                f"link add {name} link switch0 address {mac_of(node)} up type macvlan mode bridge",
                f"address add {address}/24 dev {name}",
                f"rule add pref {table} iif lo from {address} lookup {table}",
            ]
            for peer, other in enumerate(ADDRESSES):
                if peer != node:
                    commands.append(f"route add {other} dev {name} table {table}")
                    commands.append(f"neighbour add {other} dev {name} lladdr {mac_of(peer)}")
        must("ip", "-batch", self.write("commands", "\n".join(commands)))
        for node in range(len(ADDRESSES)):
            self.addCleanup(must, "ip", "rule", "del", "pref", str(20 + node))
            self.add_device(f"mesh{node}")

    def mesh(self, status: int, *flags: str) -> Any:
        hosts = self.write("hosts", "".join(f"n{i} {each}\n" for i, each in enumerate(ADDRESSES)))
        nodes = [
            self.start(RPING, "--mesh", hosts, f"--device=on-mesh{node}", "-C1", *flags)
            for node in range(len(ADDRESSES))
        ]
        output = "".join(finish(node).stdout for node in nodes)
        # The times of an emulated guest say nothing about its links.
        done = run(RPING, "--json", "--outlier-latency=1000", "--merge", "-", input=output)
        self.check(done, status)
        return json.loads(done.stdout)

    def test_each_node_sends_and_takes_a_load(self) -> None:
        # An incast has 96 connections, and an emulated target that is busy with one sender's can
        # take more than a second to accept the other's first.
        report = self.mesh(0, "--load=all", "--duration=8s", "-S4k", "--txdepth=4")
        (warning,) = report["warnings"]
        self.assertIn("WRITEs of 4096 bytes may not fill a link", warning)
        self.assertEqual(
            {nic["device"] for nic in report["nics"]}, {f"on-mesh{n}" for n in range(3)}
        )
        for row in report["load"]:
            self.assertGreater(min(row["sent_gbps"], row["received_gbps"]), 0, row)
        self.assertEqual(len(report["load"]), 6)

    def test_pairs_far_below_the_link_rate_get_through_their_retests(self) -> None:
        report = self.mesh(0, "--bw", "--duration=200ms", "-S4k", "--txdepth=4")
        self.assertEqual([pair["gbps"] > 0 for pair in report["pairs"]], [True] * 6)

    def test_it_passes_until_one_direction_is_filtered(self) -> None:
        self.assertEqual([pair["ok"] for pair in self.mesh(0)["pairs"]], [True] * 6)
        must("modprobe", "nf_tables")
        # All but the connection manager's messages, which go to QP 1.
        match = f"ip saddr {ADDRESSES[2]} ip daddr {ADDRESSES[0]} udp dport 4791 @th,104,24 != 1"
        chain = f"chain in {{ type filter hook prerouting priority 0; {match} drop; }}"
        must("nft", "--file", self.write("rules", f"table ip mesh {{ {chain}; }}"))
        self.addCleanup(must, "nft", "delete", "table", "ip", "mesh")
        report = self.mesh(1)
        self.assertIn(("direction", ("n2", "n0"), None), causes_in(report))
        self.assertEqual(report["counts"]["failed"], 2)
        self.assertIn("completer_retry_err", json.dumps(report["ports"]))
