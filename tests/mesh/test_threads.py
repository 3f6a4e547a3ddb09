"""The threads of real nodes on the wall clock, which the TSan lane runs too."""

import json

from mesh.clusters import simverbs_run_hosts
from tools.harness import BIN, RPING, Case, main, run


class Threads(Case):
    def test_all_the_duties_of_all_the_rails_run_side_by_side(self) -> None:
        hosts = self.write("hosts", simverbs_run_hosts(2, 2))
        flags = ["--bw", "--duplex", "--load=permutation", "--duration=20ms", "-S4k"]
        # It sees every host's addresses, and so one process plays both nodes.
        fabric = ["--devices=2", "--rails=2", "--strict"]
        nodes = run(BIN / "simverbs-run", *fabric, "--", RPING, "--mesh", hosts, *flags)
        self.check(nodes, 0)
        report = json.loads(run(RPING, "--merge", "-", "--json", input=nodes.stdout).stdout)
        self.assertEqual([pair["ok"] and pair["gbps"] > 0 for pair in report["pairs"]], [True] * 4)
        self.assertEqual([node["ended"] for node in report["nodes"]], [True] * 2)


if __name__ == "__main__":
    main()
