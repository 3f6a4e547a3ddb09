"""Every memory mode and test mode, the conformance suite and the examples, on the real stack."""

import os
import re

from stacks.guest import DEVICE, IPV4, IWARP, GuestCase
from tools.harness import BIN, RPING, finish, run
from tools.test_memory import SLACK_KIB, peak_kib
from tools.test_runs import MODES

NEED_WINDOWS = ["mem_mode=reg", "mem_mode=mw", "server_inv", "read_inv", "fr"]


class Modes(GuestCase):
    def test_every_mode_passes_unless_the_device_lacks_it(self) -> None:
        for mode in MODES + ["rlat,poll", "tos=0x20"]:
            with self.subTest(mode):
                server = self.serve(*([] if mode == "fr" else [f"server,{mode}"]))
                done = self.client("--json", f"client,{mode},size=3000,count=50,validate")
                if IWARP and mode in NEED_WINDOWS:
                    server.terminate()
                    self.check(done, 3)
                    self.assertRegex(done.stdout + finish(server).stderr, "lacks type . memory")
                    continue
                self.assertEqual(self.report(done, 0)["pings"], 50)
                self.check(finish(server), 0)

    def test_both_ends_run_in_one_command(self) -> None:
        self.check(
            run(
                RPING,
                f"server,addr={IPV4},port=9999",
                "--clients=1",
                f"client,addr={IPV4},port=9999,count=4,validate",
            ),
            0,
            "4 pings",
        )

    def test_one_server_takes_every_mode_at_several_sizes(self) -> None:
        self.serve("-P", "--any-mode")
        for mode in ("--validate", "--rlat", "--wlat", "--bw"):
            with self.subTest(mode):
                self.check(self.client(mode, "-C2", "--sizes=64,3000", f"--device={DEVICE}"), 0)

    def test_many_connections_run_at_once(self) -> None:
        self.serve("-P")
        self.assertEqual(
            self.report(self.client("--clients=20", "-VC5", "--json"), 0)["pings"], 100
        )

    def test_memory_does_not_grow_with_the_count(self) -> None:
        self.serve("-P")
        few, many = (
            peak_kib(*self.client_words("-vV", "-C", count, "--html", self.scratch / "page"))
            for count in (200, 6000)
        )
        self.assertLess(many, few + SLACK_KIB)

    def test_a_test_mode_against_a_stock_server_fails_with_a_message(self) -> None:
        self.serve_stock("-a", IPV4)
        self.check(self.client("--bw", "-C5", "--wait=60"), 3, "different modes")

    def test_a_sweep_passes_and_makes_a_page(self) -> None:
        self.serve("-P")
        page = self.scratch / "sweep.html"
        self.check(self.client("--sizes=auto", "-C1", "--html", page), 0, "sizes pass")
        self.assertIn("<polyline", page.read_text())


class Suites(GuestCase):
    def test_conformance(self) -> None:
        done = run(
            BIN / "conformance_test",
            "--gtest_brief=1",
            env={**os.environ, "SIMVERBS_BACKEND": "ibverbs"},
        )
        # On iWARP half of the tests are skipped, and their lines would bury a failure.
        done.stdout = re.sub(r".*: Skipped\nlacks::\w+\n", "", done.stdout)
        self.check(done, 0, "[  PASSED  ]")
        # Only iWARP lacks anything, and the suite itself shows that it does.
        self.assertEqual("SKIPPED" in done.stdout, IWARP)
        print(*re.findall(r"(?:PASSED|SKIPPED) +] \d+", done.stdout), end=" ", flush=True)
