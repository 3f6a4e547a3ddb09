"""The comparisons that run on Soft-RoCE, inside the emulated guest."""

import functools
import itertools
import json
import subprocess
import sys
import time
from statistics import median
from typing import Any

from bench.figures import at_least_times, at_most_times, beside, in_turn, report
from bench.programs import perftest_column, simulated
from stacks.guest import IPV4, must
from tools.harness import BIN, RPING, Word, run, wait_until
from tools.stock import STOCK, stock_passed

ROUNDS = 5
ports = itertools.count(9000)


def pair(server: list[Word], client: list[Word], listening: list[Word]) -> tuple[float, str]:
    """How long the client takes from start to exit, and what it prints."""
    port = str(next(ports))
    with subprocess.Popen(
        [*map(str, server), "-p", port], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ):
        wait_until(lambda: f":{port} " in must(*listening))
        start = time.monotonic()
        done = run(*client, "-p", port)
        seconds = time.monotonic() - start
    if not stock_passed(done):
        raise RuntimeError(f"{done.args}: {done.stderr}")
    return seconds, done.stdout


def rping_pair(program: str, count: int, *flags: Word) -> tuple[float, str]:
    common = ["-a", IPV4, *flags]
    return pair(
        [program, "-s", *common],
        [program, "-c", "-C", count, *common],
        ["rdma", "resource", "show", "cm_id"],
    )


def ping_rate(program: str, count: int, *flags: Word) -> float:
    """Stock rping prints no times, so both are timed from outside, less a run of one ping."""
    return count / (rping_pair(program, count + 1, *flags)[0] - rping_pair(program, 1, *flags)[0])


def simulated_rate(count: int = 200_000) -> float:
    def seconds(pings: int) -> float:
        start = time.monotonic()
        must(RPING, "--backend=sim", "-V", "-C", pings)
        return time.monotonic() - start

    return count / (seconds(count + 1) - seconds(1))


def stock() -> None:
    theirs, modelled, blocking, polling = in_turn(
        ROUNDS,
        lambda: ping_rate(STOCK, 1000, "-V"),
        simulated_rate,
        lambda: ping_rate(RPING, 3000, "-V"),
        lambda: ping_rate(RPING, 8000, "-V", "--poll"),
    )
    at_least_times(
        "The simulator in the guest, beside stock rping", modelled, theirs, "pings/s", 200
    )
    at_least_times("64-byte ping, blocking, beside stock rping", blocking, theirs, "pings/s", 2)
    at_least_times("The same with --poll", polling, theirs, "pings/s", 4)
    ours, theirs = in_turn(
        ROUNDS,
        lambda: ping_rate(RPING, 800, "-V", "-S65535"),
        lambda: ping_rate(STOCK, 600, "-V", "-S65535"),
    )
    at_least_times("65535-byte validated ping, beside stock rping", ours, theirs, "pings/s", 1.2)


def our_figure(mode: str, size: int, count: int) -> float:
    # perftest spins on its CQ. Its server sleeps in a READ or bandwidth test, and so does ours.
    common: list[Word] = ["-a", IPV4, f"--{mode}", "-S", size, "--txdepth=64"]
    output = pair(
        [RPING, "-s", *common],
        [RPING, "-c", "-C", count, "--poll", "--json", *common],
        ["rdma", "resource", "show", "cm_id"],
    )[1]
    client: Any = json.loads(output)["client"]
    return float(client["gbps"] if mode == "bw" else client["latency_us"]["p50"])


def their_figure(program: str, size: int, count: int) -> float:
    bandwidth = program.endswith("bw")
    common: list[Word] = [program, "-F", "-x1", "-s", size, "-n", count]
    common += ["-t64", "--report_gbits"] if bandwidth else []
    output = pair(common, [*common, IPV4], ["ss", "--listening", "--tcp", "--numeric"])[1]
    return perftest_column(output, size, count, bandwidth)


def perftest() -> None:
    for mode, program, size, count in [
        ("wlat", "ib_write_lat", 64, 5000),
        ("rlat", "ib_read_lat", 64, 5000),
        ("bw", "ib_write_bw", 65536, 600),
    ]:
        ours, theirs = in_turn(
            ROUNDS,
            functools.partial(our_figure, mode, size, count),
            functools.partial(their_figure, program, size, count),
        )
        report(
            f"{mode} at {size} bytes, beside {program}",
            beside(ours, theirs, "Gb/s" if mode == "bw" else "us"),
            "no worse, within the spread",
            median(ours) >= min(theirs) if mode == "bw" else median(ours) <= max(theirs),
        )


def runner() -> None:
    for program, size, count in [("ib_write_lat", 64, 3000), ("ib_write_bw", 65536, 600)]:
        ours, theirs = in_turn(
            ROUNDS,
            functools.partial(simulated, [BIN / "simverbs-run"], program, size, count),
            functools.partial(their_figure, program, size, count),
        )
        name = f"{program} under simverbs-run, beside Soft-RoCE"
        if program.endswith("bw"):
            at_least_times(name, ours, theirs, "Gb/s", 1)
        else:
            at_most_times(name, ours, theirs, "us", 1)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"stock": stock, "perftest": perftest, "runner": runner}[name]()
