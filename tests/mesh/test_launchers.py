"""Eight nodes with the real backend under simverbs-run, started by a cluster's own launchers."""

import json
import shlex
import shutil
from pathlib import Path
from typing import Any

from mesh.clusters import causes_in
from preload.sandbox import in_a_namespace, sandboxed_runner
from tools.harness import BIN, RPING, Case, Done, Word, both_ends, finish, main, run, wait_until

MESH = ["./rping", "--mesh", "hosts", "--timeout=3"]
MPIRUN = ["mpirun", "--oversubscribe", "--tag-output", "-x", "SIMVERBS_HOST=rank"]
SRUN = [
    "/usr/bin/python3",
    "slurm.py",
    "-N8",
    "-K0",
    "-W0",
    "--label",
    "--export=ALL,SIMVERBS_HOST=rank",
]


class Launchers(Case):
    def setUp(self) -> None:
        super().setUp()
        self.runner = [*sandboxed_runner(self.scratch), "--timeout=150s"]
        shutil.copy(RPING, self.scratch)
        shutil.copy(Path(__file__).with_name("slurm.py"), self.scratch)
        self.write("hosts", "".join(f"n{node} host{node}\n" for node in range(8)))

    def merged(self, nodes: Done, status: int, *flags: Word) -> Any:
        done = run(RPING, "--json", "--merge", "-", *flags, input=nodes.stdout)
        self.assertEqual(done.returncode, status, both_ends(done.stdout) + both_ends(nodes.stderr))
        return json.loads(done.stdout)

    def promtool_accepts(self, file: Path) -> str:
        text = file.read_text()
        self.check(run("promtool", "check", "metrics", input=text), 0)
        return text

    def test_mpirun_on_a_healthy_cluster(self) -> None:
        words = [*MPIRUN, "-np", "8", *MESH, "--bw", "--duration=20ms"]
        nodes = run(*self.runner, "--devices=8", "--strict", "--", *words)
        self.check(nodes, 0)
        report = self.merged(nodes, 0)
        self.assertEqual(sum(pair["ok"] and pair["gbps"] > 0 for pair in report["pairs"]), 56)

    def test_the_nodes_find_their_devices_where_loopback_is_down(self) -> None:
        self.write("hosts", "n0 host0\nn1 host1\n")
        without_loopback: list[Word] = [*in_a_namespace(has_loopback=False), BIN / "simverbs-run"]
        node: list[Word] = [RPING, "--mesh", self.scratch / "hosts"]
        nodes = run(*without_loopback, "--server", shlex.join(map(str, node)), "--", *node)
        self.assertRegex(nodes.stdout, '"type":"nic".*"device":"sim')

    def test_mpirun_with_a_node_that_never_starts(self) -> None:
        nodes = run(*self.runner, "--devices=8", "--", *MPIRUN, "-np", "7", *MESH, "--wait=5s")
        report = self.merged(nodes, 1)
        self.assertEqual(failed_causes(report), {("node", ("n7",), None)})
        self.assertIn("it said nothing", report["suspects"][0]["why"])

    def test_srun_with_a_small_mtu_at_one_node(self) -> None:
        fault = "--fault=on host5 packet 1..: drop-over 1100"
        nodes = run(*self.runner, "--devices=8", fault, "--", *SRUN, *MESH)
        metrics = self.scratch / "mesh.prom"
        report = self.merged(nodes, 1, "--prometheus", metrics)
        self.assertRegex(nodes.stdout, r"(?m)^7: \{")
        self.assertEqual(failed_causes(report), {("node", ("n5",), None)})
        self.assertLess(max(len(each.encode()) for each in nodes.stdout.splitlines()), 1024)
        self.assertEqual((len(report["pairs"]), report["counts"]["failed"]), (56, 14))
        self.assertIn('simverbs_mesh_pairs{state="failed"} 14', self.promtool_accepts(metrics))

    def test_a_standing_probe_outlives_a_failure(self) -> None:
        self.write("hosts", 'a host0\nb"\\ host1\nc host2\n')
        fault = "--fault=on host1 send 100: link-down 4s"
        every = ["--every=300ms", "--timeout=1", "--prometheus=mesh.prom"]
        probe = self.start(*self.runner, "--devices=3", fault, "--", *MESH[:-1], *every)
        metrics = self.scratch / "mesh.prom"
        for state in ("simverbs_ok 0", "simverbs_ok 1"):
            wait_until(lambda: metrics.exists() and state in metrics.read_text())
            self.assertIn("simverbs_mesh_pair_ok{", self.promtool_accepts(metrics))
        self.assertRegex(metrics.read_text(), r"simverbs_mesh_pair_failures_total\{.*\} [1-9]")
        probe.terminate()
        self.assertIn('"round":3,', finish(probe).stdout)

    def loaded(self, duration: str, switch: str) -> Any:
        node = f"./rping --mesh hosts --load incast --duration {duration}"
        script = f"for n in 0 1 2 3; do SIMVERBS_HOST=host$n {node} & sleep 1; done; wait"
        self.write("hosts", "host[0-3]\n")
        fabric = ["--deterministic", "--devices=4", f"--switch={switch}"]
        return self.merged(run(*self.runner, *fabric, "--", "sh", "-c", script), 0)

    def test_real_nodes_that_start_apart_are_loaded_together(self) -> None:
        report = self.loaded("6ms", "pfc=off,buffer=1M")
        self.assertEqual([suspect["causes"] for suspect in report["suspects"]], [["no-pfc"]])
        self.assertEqual([0 < row["received_gbps"] < 100 for row in report["load"]], [True] * 4)
        self.assertNotIn("missed", " ".join(report["warnings"]))

    def test_a_step_too_short_to_connect_in_is_said_and_blames_nothing(self) -> None:
        report = self.loaded("1ms", "pfc=on")
        self.assertEqual(report["suspects"], [])
        self.assertIn(" flows of the load wrote nothing", " ".join(report["warnings"]))

    def test_no_device_gets_status_3_and_ends_an_old_pass(self) -> None:
        metrics = self.write("mesh.prom", "simverbs_ok 1\n")
        self.write("hosts", "a 192.0.2.1\nb 192.0.2.2\n")
        script = "ibv_devinfo >/dev/null; sleep 1; ./rping --mesh hosts --prometheus mesh.prom"
        done = run(*self.runner, "--fault=at 1ms: remove-device", "--", "sh", "-c", script)
        self.check(done, 3, "no RDMA device")
        self.assertIn("simverbs_ok 0\n", metrics.read_text())

    def test_promtool_accepts_a_single_runs_file(self) -> None:
        metrics = self.scratch / "run.prom"
        fault = "--fault=on client packet 1: drop"
        self.check(run(RPING, "--backend=sim", fault, "--prometheus", metrics), 0)
        self.assertIn("simverbs_port_trouble_increase{", self.promtool_accepts(metrics))


def failed_causes(report: Any) -> Any:
    """Eight nodes on a few cores have outliers of their own, which are no concern here."""
    return causes_in({"suspects": [s for s in report["suspects"] if " failed" in s["why"]]})


if __name__ == "__main__":
    main()
