"""Every memory mode and test mode, the conformance suite and the examples, on the real stack."""

import os

from softroce.guest import IPV4, GuestCase
from tools.harness import BIN, RPING, finish, run
from tools.test_memory import SLACK_KIB, peak_kib
from tools.test_runs import MODES


class Modes(GuestCase):
    def test_every_mode_passes(self) -> None:
        for mode in MODES + ["rlat,poll", "tos=0x20"]:
            with self.subTest(mode):
                server = self.serve(*([] if mode == "fr" else [f"server,{mode}"]))
                done = self.client("--json", f"client,{mode},size=3000,count=50,validate")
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
        self.check(done, 0, "[  PASSED  ]")
        self.assertNotIn("SKIPPED", done.stdout)
        print(done.stdout.splitlines()[-1], end=" ", flush=True)

    def test_examples(self) -> None:
        self.check(run(BIN / "remote_memory", "ibverbs"), 0, "came back intact")
        self.check(run(BIN / "cluster_join", "ibverbs"), 0, "heard from")
        self.check(
            run(BIN / "testing_your_protocol", "--gtest_filter=*RealDevice*"),
            0,
            "[  PASSED  ] 1 test",
        )
