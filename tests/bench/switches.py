"""What a fabric of switches costs."""

import time

from bench.callgrind import counted
from bench.figures import at_most, at_most_times
from tools.harness import BIN, run

PROGRAM = BIN / "switch_bench"


def instructions_a_hop(hosts: int) -> float:
    """The difference of two runs leaves the set-up out. It includes the adapters at both ends."""
    (few, short), (many, long) = (counted(PROGRAM, hosts, time_us) for time_us in (50, 150))
    return (many - few) / (int(long.stdout) - int(short.stdout))


def seconds_for_a_second() -> float:
    start = time.monotonic()
    run(PROGRAM, "incast", 1_000_000).check_returncode()
    return time.monotonic() - start


def switches() -> None:
    seconds = [seconds_for_a_second() for _ in range(5)]
    at_most("One second of a 2-to-1 incast at 40 Gb/s and MTU 1024", seconds, "s", 10)
    many, few = ([instructions_a_hop(hosts)] for hosts in (1024, 16))
    at_most_times("A packet's hop among 1,024 hosts, beside 16", many, few, "instructions", 1)
