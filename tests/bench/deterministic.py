"""Deterministic runs, beside the same commands on the wall clock."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.figures import Samples, at_least_times, at_most_times, in_turn
from preload.sandbox import sandboxed_runner
from preload.test_programs import MPIRUN
from preload.test_runner import RUNNER
from tools.harness import ROOT, Word, run
from tools.stock import STOCK, stock_passed

STOCK_PAIR = ["--server", f"{STOCK} -s -C 5", "--", STOCK, "-c", "-a", "host0", "-C", "5"]


def seconds_of(*words: Word) -> float:
    start = time.monotonic()
    done = run(*words)
    if not stock_passed(done):
        raise RuntimeError(done.stderr)
    return time.monotonic() - start


def in_both_modes(rounds: int, runner: list[Word], *words: Word) -> list[Samples]:
    return in_turn(
        rounds,
        partial(seconds_of, *runner, "--deterministic", *words),
        partial(seconds_of, *runner, *words),
    )


def search() -> None:
    words = ["--server", f"{STOCK} -s", "--", STOCK, "-c", "-a", "host0", "-C", "3"]

    def seconds_of_a_sweep(*flags: str) -> float:
        start = time.monotonic()
        done = subprocess.run(
            [RUNNER, "--explore=all", *flags, *words], capture_output=True, text=True, check=False
        )
        print(f"    {done.stdout.splitlines()[-1]}", flush=True)
        return time.monotonic() - start

    theirs, ours = in_turn(1, partial(seconds_of_a_sweep, "--no-deterministic"), seconds_of_a_sweep)
    at_least_times("The sweep of stock rping on the wall clock, beside it", theirs, ours, "s", 5)


def deterministic() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runner = sandboxed_runner(Path(folder))
        ours, theirs = in_both_modes(7, runner, *STOCK_PAIR)
        at_most_times("The stock rping pair, beside the wall clock", ours, theirs, "s", 1.5)
        ours, theirs = in_both_modes(3, runner, "--fault=on host0 cm 1: drop", *STOCK_PAIR)
        at_least_times("A lost CM reply on the wall clock, beside it", theirs, ours, "s", 20)
        program = Path(folder) / "mpi_ring"
        run("mpicc", ROOT / "tests/preload/mpi_ring.c", "-o", program).check_returncode()
        for ranks, rounds in ((4, 7), (64, 3)):
            words: list[Word] = ["--devices", ranks, "--", *MPIRUN, "-np", ranks, program]
            ours, theirs = in_both_modes(rounds, runner, *words)
            at_most_times(f"Open MPI, {ranks} ranks, beside the wall clock", ours, theirs, "s", 1.5)
