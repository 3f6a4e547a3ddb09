"""Runs a command on each side of a comparison: on Linux itself, or under simverbs-run.

Each command gets a network namespace of its own, so it finds every port free and reaches nothing.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from deterministic.runs import DETERMINISTIC
from preload.sandbox import in_a_namespace
from tools.harness import Case, Done, Word, run

HERE = Path(__file__).resolve().parent
isolated = cache(in_a_namespace)


def on_linux(*words: Word, **options: Any) -> Done:
    return run(*isolated(), *words, **options)


def on_two_linux_hosts(script: str) -> Done:
    """As under `simverbs-run --devices 2`, but `on host0 COMMAND` runs in real namespaces."""
    return on_linux(HERE / "two_hosts", script)


def on_two_simulated_hosts(script: str) -> list[Word]:
    """The arguments with which simverbs-run runs a script of `on_two_linux_hosts`."""
    on_host = 'on() { host=$1; shift; SIMVERBS_HOST=$host "$@"; }'
    return ["--devices=2", "--", "sh", "-ec", f"{on_host}\n{script}"]


class Comparison(Case):
    def deterministic_output(self, *words: Word, seed: int = 1) -> str:
        """Asserts that the run succeeds with no escape, and returns what the programs wrote."""
        done = run(*isolated(), *DETERMINISTIC, "--json", f"--seed={seed}", *words)
        self.check(done, 0)
        self.assertEqual(json.loads(done.stdout)["escapes"], [])
        lines = done.stderr.splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith("simverbs-run: "))
