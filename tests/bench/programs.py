"""perftest between two processes under simverbs-run, beside TCP on loopback."""

import re
import tempfile
from functools import partial
from pathlib import Path

from bench.figures import at_least_times, at_most_times, in_turn
from preload.sandbox import sandboxed_runner
from tools.harness import BIN, Word, run

ROUNDS = 5


def perftest_column(output: str, size: int, count: int, bandwidth: bool) -> float:
    """The average rate, or the typical latency, which is the median."""
    return float(
        re.findall(rf"^ *{size} +{count} .*", output, re.M)[0].split()[3 if bandwidth else 4]
    )


def simulated(runner: list[Word], program: str, size: int, count: int) -> float:
    bandwidth = program.endswith("bw")
    command = f"{program} -F -s {size} -n {count}" + (" --report_gbits -N" if bandwidth else "")
    done = run(*runner, "--server", command + " >/dev/null", "--", *command.split(), "host0")
    return perftest_column(done.stdout, size, count, bandwidth)


def qperf(sandbox: list[Word], test: str, size: int) -> float:
    """In microseconds, or in gigabits a second. For UDP that is what was sent."""
    script = f"qperf & qperf -ws 5 -t 2 -uu -m {size} 127.0.0.1 {test} quit"
    value = float(re.findall(r"= +([\d.]+)", run(*sandbox, "sh", "-c", script).stdout)[0])
    return value / 1000 if test == "tcp_lat" else value * 8e-9


def registration(mappings: int) -> float:
    done = run(
        BIN / "simverbs-run",
        BIN / "registration_bench",
        f"--benchmark_filter=/{mappings}/",
        "--benchmark_format=csv",
    )
    return float(done.stdout.splitlines()[-1].split(",")[2]) / 1000


def processes() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runner = sandboxed_runner(Path(folder))
        for program in ("ib_send_lat", "ib_write_lat"):
            ours, theirs = in_turn(
                ROUNDS,
                partial(simulated, runner, program, 64, 20000),
                lambda: qperf(runner[:-1], "tcp_lat", 64),
            )
            at_most_times(f"{program}, beside qperf tcp_lat", ours, theirs, "us", 2)
        gigabits_in_a_million = 64 * 8 / 1000
        ours, theirs = in_turn(
            ROUNDS,
            lambda: simulated(runner, "ib_write_bw", 64, 500000) / gigabits_in_a_million,
            lambda: qperf(runner[:-1], "udp_bw", 64) / gigabits_in_a_million,
        )
        at_least_times("ib_write_bw at 64 bytes, beside qperf udp_bw", ours, theirs, "M/s", 0.5)
        ours, theirs = in_turn(
            ROUNDS,
            lambda: simulated(runner, "ib_write_bw", 65536, 40000),
            lambda: qperf(runner[:-1], "tcp_bw", 65536),
        )
        at_least_times("ib_write_bw at 64 KiB, beside qperf tcp_bw", ours, theirs, "Gb/s", 0.5)
    many, few = in_turn(ROUNDS, lambda: registration(5000), lambda: registration(500))
    at_most_times("ibv_reg_mr among 5,000 mappings, beside 500", many, few, "us", 1.2)
