"""The real backend in a deterministic run, where control verbs block as an adapter's do."""

import json
import re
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

    def test_the_first_line_has_the_sizes(self) -> None:
        for flags, sizes in [
            ("--sizes 1K,8K", [1024, 8192, 0]),
            ("--bw --duration 1ms -S 4K", [64, 16384, 4096]),
        ]:
            start = json.loads(self.lines(2, 1, flags).splitlines()[0])
            keys = ("ping_bytes", "largest_ping_bytes", "write_bytes")
            self.assertEqual([start[key] for key in keys], sizes)

    def stopped(self, started: int, flags: str, then: str) -> str:
        """The lines of so many of four nodes. `then` has their ids as $n0 and so on, and $all."""
        hosts = self.write("hosts", simverbs_run_hosts(4, 2))
        script = "".join(
            f'SIMVERBS_HOST=host{node} {RPING} --mesh {hosts} {flags} & n{node}=$! all="$all $!"; '
            for node in range(started)
        )
        words = ["--deterministic", "--devices=4", "--rails=2", "--nic=mlx5"]
        done = run(BIN / "simverbs-run", *words, "--", "sh", "-c", f"{script}{then}; wait")
        self.check(done, 0)
        return done.stdout

    def test_nodes_that_are_stopped_in_a_round_report_no_failure(self) -> None:
        lines = self.stopped(4, "--every 1s --bw --duration 1ms", "sleep 1.01; kill $all")
        self.assertIn('"round":2', lines)
        self.check(run(RPING, "--merge", "-", "--strict", input=lines), 0, "mesh: ok")

    def test_nodes_that_are_stopped_while_they_wait_for_another_are_no_suspects(self) -> None:
        report = self.report(self.stopped(3, "", "sleep 2; kill $all"))
        self.assertEqual(causes_in(report), {("node", ("(node 4 of the file)",), None)})
        self.assertIn("--strict: a signal interrupted the run on n0, n1, n2", report["problems"])
        self.assertEqual([node["interrupted"] for node in report["nodes"]], [True] * 3 + [False])

    def test_a_node_that_alone_is_stopped_is_named_for_that(self) -> None:
        report = self.report(self.stopped(4, "--wait 0.5", "sleep 0.03; kill $n2"))
        self.assertEqual(causes_in(report), {("node", ("n2",), None)})
        self.assertIn("a signal ended it early", report["suspects"][0]["why"])

    def test_a_rail_without_its_address_on_infiniband_is_told_of_ipoib(self) -> None:
        hosts = self.write("hosts", simverbs_run_hosts(2, 2).replace("198.18.1.1", "198.18.1.9"))
        rping = f"{RPING} --mesh {hosts} --wait 1 --timeout 1"
        script = f"for n in 0 1; do SIMVERBS_HOST=host$n {rping} & done; wait"
        words = [
            "--deterministic",
            "--devices=2",
            "--rails=2",
            "--link=ib",
            "--",
            "sh",
            "-c",
            script,
        ]
        lines = run(BIN / "simverbs-run", *words).stdout
        self.check(run(RPING, "--merge", "-", input=lines), 1, "the NIC of n0 on rail 1", "IPoIB")

    def test_halves_of_two_clusters_with_the_same_names_and_addresses_fail(self) -> None:
        one = self.stopped(4, "", "true")
        # The clock and the process ids of a deterministic run repeat, and a node's `run` with them.
        other = one.replace('run":"', 'run":"9')
        halves = [each for each in one.splitlines() if re.search('"index":[01]', each)]
        halves += [each for each in other.splitlines() if re.search('"index":[23]', each)]
        done = run(RPING, "--merge", "-", input="\n".join(halves))
        self.check(done, 1, "the n0 that answered n2 is not the process whose lines are here")
        self.check(run(RPING, "--merge", "-", input=one + other), 0, "more than one run")


if __name__ == "__main__":
    main()
