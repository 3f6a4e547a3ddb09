"""Counts the instructions of a simulated run, which no other load on the machine changes."""

import re
import subprocess
import tempfile

from tools.harness import RPING


def instructions_of(*words: str) -> int:
    with tempfile.NamedTemporaryFile() as profile:
        valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
        command = [*valgrind, RPING, "--backend=sim", *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    # A rule that never fires fails the run, and nothing else may.
    if done.returncode != 0 and "never fired" not in done.stderr:
        raise RuntimeError(done.stderr)
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0])
