"""simverbs-run on code that we did not write."""

import collections
import os
import re
import shutil
from pathlib import Path

from preload.pyverbs_suite import SUITE
from preload.test_runner import RUNNER
from tools.harness import BIN, Case, main, run

HERE = Path(__file__).parent
LIBRARY = BIN / "../lib/simverbs/libsimverbs_preload.so"

# What the real libraries can safely do themselves, because it takes none of our objects.
HARMLESS = re.compile(r"_str$|_rate|fork|sysfs|_from_kern$|_to_kern$|^ibv_register_driver$")


def exports(library: Path | str) -> set[str]:
    symbols = [
        line.split()[-1] for line in run("nm", "-D", "--defined-only", library).stdout.splitlines()
    ]
    return {symbol.partition("@")[0] for symbol in symbols if "PRIVATE" not in symbol}


class Foreign(Case):
    def test_ibv_devices_and_ibv_devinfo(self) -> None:
        if not shutil.which("ibv_devinfo"):
            self.skipTest("ibverbs-utils is not installed")
        self.check(run(RUNNER, "--strict", "--devices=3", "ibv_devices"), 0, "sim0", "sim2")
        self.check(
            run(RUNNER, "--strict", "--devices=2", "ibv_devinfo", "-v"),
            0,
            "hca_id:\tsim1",
            "PORT_ACTIVE",
            "::ffff:192.0.2.2, RoCE v2",
        )

    def test_what_rdma_cores_suite_passes_on_soft_roce_passes_here(self) -> None:
        if not SUITE.is_dir() or run("/usr/bin/python3", "-c", "import pyverbs").returncode != 0:
            self.skipTest("rdma-core's tests or python3-pyverbs are not installed")
        done = run(RUNNER, "/usr/bin/python3", "-B", HERE / "pyverbs_suite.py")
        self.check(done, 0)
        lines = [line.split() for line in done.stdout.splitlines()]
        results = {words[1]: words[0] for words in lines if words[0] in ("pass", "skip", "fail")}
        self.assertEqual([line for line in lines if line[0] == "fail"], [])
        passes_there = (HERE / "passes_on_softroce.txt").read_text().split()
        self.assertEqual([name for name in passes_there if results[name] != "pass"], [])
        print(dict(collections.Counter(results.values())), end=" ", flush=True)

    def test_every_entry_point_is_handled_refused_or_harmless(self) -> None:
        folder = Path(os.environ["SIMVERBS_RDMA_LIBRARIES"])
        needed = {
            name
            for name in exports(folder / "libibverbs.so")
            if re.match("_?ibv_|rdma_", name) and not HARMLESS.search(name)
        }
        # The real librdmacm serves its own entry points. It reaches a device only through its
        # device file and through libibverbs, so what it takes from there must be ours too.
        imports = run("nm", "-D", "--undefined-only", folder / "librdmacm.so").stdout
        needed |= {
            name for name in re.findall(r"\b_?ibv_\w+", imports) if not HARMLESS.search(name)
        }
        self.assertGreater(len(needed), 50)
        self.assertEqual(needed - exports(LIBRARY), set())
        self.assertNotRegex(run("ldd", LIBRARY).stdout, "absl|ibverbs|rdmacm")


if __name__ == "__main__":
    main()
