"""Memory does not grow with the count, whatever is being written."""

import subprocess

import json

from tools.harness import RPING, Case, Word, main, run

# Two runs of one command differ by up to a few hundred.
SLACK_KIB = 1024


def peak_kib(*words: Word) -> int:
    # A child's peak starts at its parent's size, so a small parent has to measure it.
    command = ["/usr/bin/time", "--format=%M", *map(str, words)]
    return int(
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
        ).stderr
    )


class Memory(Case):
    def test_the_simulator(self) -> None:
        everything = [
            "-v",
            "--json",
            "--stats",
            "--trace=/dev/null",
            "--pcap=/dev/null",
            "--html=/dev/null",
            "--fault=on client packet 1%: drop",
        ]
        for flags, count in [(["-S64"], 500_000), (["--bw"], 500_000), (everything, 30_000)]:
            few, many = (
                peak_kib(RPING, "--backend=sim", "-V", "-C", n, *flags) for n in (500, count)
            )
            self.assertLess(many, few + SLACK_KIB, flags)

    def test_a_run_that_cannot_fit_is_refused_in_valid_json(self) -> None:
        for flags, phrase in [
            (["--clients=1000", "--bw", "--txdepth=8000"], "--txdepth"),
            (["--clients=30000", "--bw", "--txdepth=16000"], "need at least"),
            (["--explore=all", "--jobs=1000"], "--jobs"),
        ]:
            done = run(
                "prlimit",
                "--as=4000000000",
                "--stack=8388608",
                RPING,
                "--backend=sim",
                "--json",
                *flags,
            )
            self.check(done, 2)
            self.assertIn(phrase, json.loads(done.stdout)["error"])


if __name__ == "__main__":
    main()
