"""How the simulated mesh and the merge grow with the cluster."""

import tempfile
import time
from pathlib import Path

from bench.callgrind import instructions_of
from bench.figures import at_most, at_most_times, in_turn
from mesh.clusters import healthy_row, hosts_file
from tools.harness import RPING, sim
from tools.test_memory import peak_kib

ROUNDS = 3


def microseconds_a_pair(folder: Path, nodes: int, rails: int) -> float:
    hosts = folder / "hosts"
    hosts.write_text(hosts_file(nodes, rails))
    start = time.perf_counter()
    sim("--mesh", hosts).check_returncode()
    return (time.perf_counter() - start) * 1e6 / (nodes * (nodes - 1) * rails)


def instructions_a_pair(folder: Path, nodes: int, rails: int) -> float:
    """Less those of the program's start, which would flatter the large cluster."""
    hosts = folder / "hosts"
    hosts.write_text(hosts_file(nodes, rails))
    work = instructions_of(f"--mesh={hosts}") - instructions_of("--version")
    return work / (nodes * (nodes - 1) * rails)


def cluster() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, small = in_turn(
            ROUNDS,
            lambda: microseconds_a_pair(folder, 128, 8),
            lambda: microseconds_a_pair(folder, 16, 2),
        )
        at_most_times("A simulated mesh of 128 by 8, beside 16 by 2", large, small, "us a pair", 2)

        large, small = [instructions_a_pair(folder, 64, 8)], [instructions_a_pair(folder, 16, 2)]
        at_most_times("That of 64 by 8, counted", large, small, "instructions a pair", 2)

        nodes = 1001
        with (folder / "lines").open("w") as lines:
            for node in range(nodes):
                lines.writelines(healthy_row(node, nodes))
        kib = peak_kib(RPING, "--json", "--html", folder / "page", "--merge", folder / "lines")
        at_most("A merge of 1,001,000 pairs, with --json and --html", [kib / 1024], "MiB", 1024)
