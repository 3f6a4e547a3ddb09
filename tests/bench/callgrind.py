"""Counts the instructions of a simulated run, which no other load on the machine changes."""

import re
import subprocess
import tempfile

from tools.harness import RPING, Done, Word


def counted(*command: Word) -> tuple[int, Done]:
    with tempfile.NamedTemporaryFile() as profile:
        valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
        words = [*valgrind, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    # A rule that never fires fails the run, and nothing else may.
    if done.returncode != 0 and "never fired" not in done.stderr:
        raise RuntimeError(done.stderr)
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0]), done


def instructions_of(*words: str) -> int:
    return counted(RPING, "--backend=sim", *words)[0]
