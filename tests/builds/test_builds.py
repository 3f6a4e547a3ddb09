"""rping from g++ and clang, in Debug and Release, and without rdma-core."""

import json

from tools.harness import ROOT, Case, main, run

# Release and Debug with g++, and then with clang.
PRESETS = ["release", "sim-only", "clang-release", "asan"]

RUNS = [
    [
        "-vV",
        "-C20",
        "-S9000",
        "--seed=3",
        "--fault=on client packet 10%: drop",
        "--fault=on server packet 5%: duplicate",
        "--fault=on server write 19: corrupt",
    ],
    ["--clients=5", "--mem-mode=reg", "--seed=4", "--fault=on server cm 30%: delay 1ms"],
    ["--bw", "--duplex", "-S20000", "--seed=5", "--sim-link=ib"],
    ["--fr", "-C50", "--seed=6"],
    ["--wlat", "--seed=7", "--fault=at 30us: crash server"],
]


def outputs(*words: str) -> list[str]:
    return [
        run(ROOT / "build" / preset / "bin/rping", "--backend=sim", *words).stdout
        for preset in PRESETS
    ]


class Builds(Case):
    def test_a_seed_gives_the_same_trace_in_every_build(self) -> None:
        for words in RUNS:
            with self.subTest(words):
                traces = outputs("--trace=-", *words)
                self.assertGreater(traces[0].count("\n"), 100)
                self.assertEqual(len(set(traces)), 1)

    def test_hashes_and_searches_agree_too(self) -> None:
        self.assertEqual(len({json.loads(o)["trace_hash"] for o in outputs("--json", *RUNS[0])}), 1)
        reports = outputs("--explore=300")
        self.assertIn("300 scenarios", reports[0])
        self.assertEqual(len(set(reports)), 1)

    def test_a_build_without_rdma_core_says_what_it_lacks(self) -> None:
        rping = ROOT / "build/sim-only/bin/rping"
        self.assertNotIn("ibverbs", run("ldd", rping).stdout)
        self.check(run(rping, "-s"), 3, "without rdma-core", "--backend=sim")


if __name__ == "__main__":
    main()
