"""The comparisons of docs/performance.md: all, or those that are named."""

import json
import re
import subprocess
import sys
import tempfile
from statistics import median
from typing import Any

from bench.figures import at_least_times, at_most, beside, figure, in_turn, report
from tools.harness import BIN, ROOT, RPING, run

ROUNDS = 7


def instructions_of(*words: str) -> int:
    with tempfile.NamedTemporaryFile() as profile:
        done = run(
            "valgrind",
            "--tool=callgrind",
            f"--callgrind-out-file={profile.name}",
            RPING,
            "--backend=sim",
            *words,
        )
    done.check_returncode()
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0])


def benchmark(program: str, name: str) -> Any:
    done = run(
        BIN / program, f"--benchmark_filter=^{name}(/iterations|$)", "--benchmark_format=json"
    )
    (result,) = json.loads(done.stdout)["benchmarks"]
    if result.get("error_occurred"):
        raise RuntimeError(result["error_message"])
    return result


def rate(name: str) -> float:
    return float(benchmark("simulator_bench", name)["items_per_second"])


def instructions() -> None:
    ping = (instructions_of("-V", "-C11000") - instructions_of("-V", "-C1000")) / 10_000
    at_most("Simulated 64-byte validated ping, both ends", [ping], "instructions", 5000)
    at_most(
        "The same, once under way",
        [benchmark("simulator_bench", "Pings/1")["allocations"]],
        "heap allocations",
        0,
    )
    few, many = (instructions_of(f"--explore={count}", "--jobs=1") for count in (500, 2500))
    at_most("--explore, 3-ping scenarios", [(many - few) / 2000], "instructions", 300_000)


def bandwidth() -> None:
    gigabytes = 65536 / 1e9
    ours, theirs = in_turn(
        ROUNDS, lambda: rate("Bandwidth") * gigabytes, lambda: rate("Memcpy") * gigabytes
    )
    at_least_times("Simulated bw at 64 KiB in wall time, beside memcpy", ours, theirs, "GB/s", 0.3)


def connections() -> None:
    many, few = in_turn(ROUNDS, lambda: 1e9 / rate("Pings/10000"), lambda: 1e9 / rate("Pings/100"))
    report(
        "10,000 simulated connections, beside 100",
        beside(many, few, "ns a ping"),
        "at most 2 times",
        median(many) <= 2 * median(few),
    )
    at_most(
        "Their memory",
        [benchmark("simulator_bench", "Pings/10000")["bytes_per_end"] / 1024],
        "KiB a connection end",
        32,
    )


def overhead() -> None:
    def nanoseconds(name: str) -> float:
        return float(benchmark("overhead_bench", name)["cpu_time"])

    ours, raw = in_turn(
        ROUNDS, lambda: nanoseconds("ThroughTheInterface"), lambda: nanoseconds("Raw")
    )
    more = median(ours) - median(raw)
    allocations = benchmark("overhead_bench", "ThroughTheInterface")["allocations"]
    report(
        "Post and poll through verbs_api, beside raw libibverbs",
        f"{figure(ours, 'ns')} beside {figure(raw, 'ns')}: {more:.1f} ns more, "
        f"{allocations:.0f} allocations",
        "at most 15 ns more, and no allocation",
        more <= 15 and allocations == 0,
    )


def main() -> None:
    here = {each.__name__: each for each in (instructions, bandwidth, connections, overhead)}
    in_guest = ["stock", "perftest"]
    names = sys.argv[1:] or [*here, *in_guest]
    if not set(names) <= {*here, *in_guest}:
        sys.exit(f"the benchmarks are: {' '.join([*here, *in_guest])}")
    for name in names:
        if name in here:
            here[name]()
    if wanted := [name for name in names if name in in_guest]:
        subprocess.run(
            [ROOT / "tests/stacks/vm", "python3", "-B", "-m", "bench.guest", *wanted], check=True
        )


if __name__ == "__main__":
    main()
