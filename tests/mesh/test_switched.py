"""Seeded clusters on the switched model, with causes in the switches and under load."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from mesh.clusters import Cause, causes_in, hosts_file, nic_flag
from tools.harness import Case, main, scaled, sim_json

CLUSTERS = 240
# `tools/dev test-repeats` tries all the seeds, and CI the first quarter.
SHARE = 1 if "SIMVERBS_REPEATS" in os.environ else 4


@dataclass
class Cluster:
    chance: random.Random
    leaves: int
    per_leaf: int
    flags: list[str] = field(default_factory=list)
    planted: set[Cause] = field(default_factory=set)
    named: str = ""  # What a suspect must have among its causes.

    def leaf(self) -> str:
        return f"leaf{self.chance.randrange(self.leaves)}"

    def node(self) -> str:
        return f"n{self.chance.randrange(self.leaves * self.per_leaf)}"

    def plant(self, rule: str, kind: str, *names: str) -> None:
        self.flags += [f"--fault={rule}"] if rule else []
        self.planted.add((kind, names, None))

    def load(self, named: str) -> None:
        self.flags.append("--load=all")
        self.named = named

    def bad_switch(self) -> None:
        leaf = self.leaf()
        rules = [f"at 0s: crash {leaf}", f"on {leaf} packet 1..: drop-over 1100"]
        self.plant(self.chance.choice([*rules, f"on {leaf} packet 5%: drop"]), "switch", leaf)

    def bad_uplink(self) -> None:
        leaf = self.leaf()
        troubles = ["1..: drop", "2%: drop", "1..: drop-over 1100", "1..: delay 200us"]
        self.plant(f"on {leaf}/spine1 packet {self.chance.choice(troubles)}", "uplink", leaf)

    def bad_spine(self) -> None:
        self.plant("on spine0 packet 1..: drop", "uplink")

    def bad_uplink_and_node(self) -> None:
        self.bad_uplink()
        node = self.node()
        rules = [f"at 0s: crash {node}", f"on {node} packet 1..: drop-over 1100"]
        self.plant(self.chance.choice(rules), "node", node)

    def bad_node(self) -> None:
        node = self.node()
        troubles = ["packet 1..: drop", "packet 5%: drop", "write 1..: corrupt"]
        self.plant(f"on {node} {self.chance.choice(troubles)}", "node", node)

    def port_without_pfc(self) -> None:
        node = self.node()
        self.plant(f"at 0s: pfc-off {node}", "node", node)
        self.load("no-pfc")

    def class_without_pfc(self) -> None:
        self.flags += ["--sim-switch=pfc=3", f"--tos={self.chance.choice([0, 32, 160])}"]
        self.plant("", "fabric")
        self.load("no-pfc")

    def no_ecn(self) -> None:
        self.flags.append("--sim-switch=" + self.chance.choice(["ecn=off", "kmin=50M,kmax=60M"]))
        self.plant("", "fabric")
        self.load("no-ecn")

    def storm(self) -> None:
        node = self.node()
        self.plant(f"at {self.chance.choice([0, 20, 30])}ms: pause-storm {node}", "node", node)
        self.load("pause-storm")

    def slow_receiver(self) -> None:
        node = self.node()
        self.plant(f"at 0s: slow-receiver {self.chance.choice([10, 25, 50])}G {node}", "node", node)
        self.load("slow-receiver")

    def little_uplink(self) -> None:
        self.flags.append(f"--sim-switch=uplink={self.per_leaf * self.chance.choice([12, 25])}G")
        self.plant("", "uplink")
        self.load("too-little-uplink")

    def uplinks_down(self) -> None:
        leaf = self.leaf()
        self.flags.append(f"--sim-switch=spines=4,uplink={self.per_leaf * 50}G")
        for spine in range(3):
            self.plant(f"at 0s: link-down {leaf}/spine{spine}", "uplink", leaf)
        self.load("too-little-uplink")


CAUSES = [
    Cluster.bad_switch,
    Cluster.bad_uplink,
    Cluster.bad_spine,
    Cluster.bad_uplink_and_node,
    Cluster.bad_node,
    Cluster.port_without_pfc,
    Cluster.class_without_pfc,
    Cluster.no_ecn,
    Cluster.storm,
    Cluster.slow_receiver,
    Cluster.little_uplink,
    Cluster.uplinks_down,
]


def cluster_of(seed: int) -> Cluster:
    chance = random.Random(seed)
    return Cluster(chance, chance.randint(3, 4), chance.randint(3, 4))


class Switched(Case):
    def report(self, seed: int, cluster: Cluster, rails: int = 1) -> Any:
        text = hosts_file(cluster.leaves * cluster.per_leaf, rails, cluster.per_leaf)
        return sim_json("--mesh", self.write(f"{seed}", text), "--seed", seed, *cluster.flags)

    def mistake(self, seed: int) -> str:
        cluster = cluster_of(seed)
        CAUSES[seed % len(CAUSES)](cluster)
        cluster.flags.append(nic_flag(seed))
        report = self.report(seed, cluster)
        named = [cause for suspect in report["suspects"] for cause in suspect["causes"]]
        if causes_in(report) == cluster.planted and named == cluster.named.split():
            return ""
        return f"seed {seed}: {cluster.flags} gave {causes_in(report)} {named}"

    def test_each_gets_exactly_the_right_suspects_and_causes(self) -> None:
        seeds = range(max(scaled(CLUSTERS // SHARE), len(CAUSES)))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self.assertEqual([text for text in pool.map(self.mistake, seeds) if text], [])

    def test_healthy_clusters_under_load_pass_a_strict_run(self) -> None:
        extras = ["--bw", "--duplex", "--memory=device", "--sim-link=ib", "--tos=104"]

        def complaints(seed: int) -> Any:
            cluster = cluster_of(seed)
            cluster.flags = ["--load=all", "--strict", "--sim-nic=mlx5", extras[seed % len(extras)]]
            report = self.report(seed, cluster, 1 + seed % 2)
            self.assertEqual(len(report["load"]), 3 * len(report["nics"]))
            return report["problems"] + report["warnings"]

        seeds = range(max(scaled(20 // SHARE), len(extras)))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self.assertEqual(list(pool.map(complaints, seeds)), [[]] * len(seeds))

    def test_a_lossy_uplink_does_not_put_the_load_out_of_step(self) -> None:
        flags = ["--load=permutation", "--fault=on leaf1/spine0 packet 2%: drop"]
        report = self.report(1, Cluster(random.Random(0), 3, 4, flags))
        self.assertEqual(report["problems"] + report["warnings"], [])
        self.assertEqual(causes_in(report), {("uplink", ("leaf1",), None)})

    def test_the_load_starts_together_though_one_node_is_a_minute_late(self) -> None:
        cluster = Cluster(random.Random(0), 2, 2, ["--load=all", "--fault=at 0s: pause 60s n3"])
        cluster.flags += ["--sim-switch=uplink=50G,spines=1,ecn=off,buffer=1M"]
        across = [row for row in self.report(0, cluster)["load"] if row["pattern"] == "permutation"]
        # Two flows share each uplink, so one that ran by itself would get more than half of it.
        # The headers, and the WRITEs that are under way when so short a step ends, do not count.
        self.assertEqual([21 < row["sent_gbps"] < 25 for row in across], [True] * 4, across)


if __name__ == "__main__":
    main()
