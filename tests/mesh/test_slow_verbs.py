"""The real backend in a deterministic run, where control verbs block as an adapter's do."""

import json
from typing import Any

from mesh.clusters import causes_in, simverbs_run_hosts
from tools.harness import BIN, RPING, Case, main, run


class SlowVerbs(Case):
    def lines(self, nodes: int, rails: int, flags: str, *fabric: str) -> str:
        hosts = self.write("hosts", simverbs_run_hosts(nodes, rails))
        rping = f'LD_PRELOAD="{BIN}/libslow_verbs.so $LD_PRELOAD" {RPING} --mesh {hosts} {flags}'
        script = "".join(f"SIMVERBS_HOST=host{node} {rping} & " for node in range(nodes)) + "wait"
        words = ["--deterministic", "--strict", f"--devices={nodes}", f"--rails={rails}", *fabric]
        done = run(BIN / "simverbs-run", *words, "--", "sh", "-c", script)
        self.check(done, 0)
        return done.stdout

    def report(self, lines: str, *flags: str) -> Any:
        done = run(RPING, "--merge", "-", "--strict", "--json", *flags, input=lines)
        return json.loads(done.stdout)

    def test_no_ping_and_no_rate_includes_a_control_verb(self) -> None:
        lines = self.lines(3, 4, "--bw --duration 1ms")
        report = self.report(lines, "--max-latency=100us", "--min-bandwidth=80G")
        self.assertEqual((report["ok"], report["counts"]["ok"]), (True, 24), report["suspects"])

    def test_a_node_with_a_delay_stands_out_and_the_run_repeats(self) -> None:
        fault = "--fault=on host4 packet 1..: delay 200us"
        lines = self.lines(6, 4, "", fault)
        self.assertEqual(causes_in(self.report(lines)), {("node", ("n4",), None)})
        self.assertEqual(self.lines(6, 4, "", fault), lines)

    def test_nodes_that_are_stopped_in_a_round_report_no_failure(self) -> None:
        hosts = self.write("hosts", simverbs_run_hosts(4, 2))
        rping = f"{RPING} --mesh {hosts} --every 1s --bw --duration 1ms"
        start = "".join(f'SIMVERBS_HOST=host{node} {rping} & all="$all $!"; ' for node in range(4))
        words = ["--deterministic", "--devices=4", "--rails=2", "--nic=mlx5", "--", "sh", "-c"]
        done = run(BIN / "simverbs-run", *words, start + "sleep 1.01; kill $all; wait")
        self.check(done, 0, '"round":2')
        self.check(run(RPING, "--merge", "-", input=done.stdout), 0, "mesh: ok")


if __name__ == "__main__":
    main()
