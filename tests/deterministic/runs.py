"""Makes deterministic runs, and compares all that they leave behind."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tools.harness import BIN, Case, Done, Word, run

DETERMINISTIC: list[Word] = [BIN / "simverbs-run", "--deterministic"]
SUBJECT = BIN / "subject"
# `tools/dev test-repeats` asks for 20.
REPEATS = int(os.environ.get("SIMVERBS_REPEATS", "3"))


def deterministic(*words: Word, **options: Any) -> Done:
    return run(*DETERMINISTIC, *words, **options)


def report_of(*words: Word, **options: Any) -> Any:
    return json.loads(deterministic("--json", *words, **options).stdout)


def digest(path: Path) -> str:
    """A trace can be long, so it is not kept."""
    content = path.read_bytes()
    path.unlink()
    return hashlib.sha256(content).hexdigest()


class Repeats(Case):
    def repeat(
        self,
        runner: Sequence[Word],
        *words: Word,
        at_once: int = 3,
        sends_garbage: bool = False,
        **options: Any,
    ) -> Done:
        """Runs it side by side with itself, and beside a busy loop. Asserts that there is no
        escape, and only one status, JSON, output, trace and capture."""

        def once(index: int) -> tuple[Done, str, str]:
            trace, capture = self.scratch / f"{index}.trace", self.scratch / f"{index}.pcap"
            flags: list[Word] = ["--deterministic", "--json", "--trace", trace, "--pcap", capture]
            done, payloads = run(*runner, *flags, *words, **options), digest(capture)
            return done, digest(trace), "" if sends_garbage else payloads

        busy = self.start("sh", "-c", "while :; do :; done")
        with ThreadPoolExecutor(at_once) as pool:
            (first, *files), *others = pool.map(once, range(REPEATS))
        busy.kill()
        self.assertEqual(json.loads(first.stdout)["escapes"], [], first.stderr)
        for other, *its_files in others:
            self.assertEqual(other.stderr, first.stderr)
            self.assertEqual(other.stdout, first.stdout)
            self.assertEqual((other.returncode, its_files), (first.returncode, files))
        return first
