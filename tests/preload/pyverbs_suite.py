"""Runs rdma-core's own Python tests on whatever device there is, and prints a line for each.

A line is the result (pass, skip or fail), the test's name and any reason. The suite is the one
that Debian's rdma-core package installs as documentation, and needs Debian's own Python.
"""

import gzip
import importlib
import sys
import tempfile
import unittest
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")


def unpack(folder: Path) -> None:
    for file in SUITE.iterdir():
        if file.suffix == ".gz":
            (folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        elif file.suffix == ".py":
            (folder / file.name).write_bytes(file.read_bytes())


def run(test: unittest.TestCase | unittest.TestSuite) -> None:
    if isinstance(test, unittest.TestSuite):
        for each in test:
            run(each)
        return
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    failures = result.failures + result.errors
    word = "fail" if failures else "skip" if result.skipped else "pass"
    reasons = [text.strip().splitlines()[-1] for _, text in failures + result.skipped if text]
    print(word, test.id().removeprefix("tests."), *reasons[:1], flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "tests")
        folder.mkdir()
        unpack(folder)
        sys.path[:0] = [scratch, str(folder)]
        importlib.import_module("args_parser").parser.parse_args()
        run(unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("tests")))


if __name__ == "__main__":
    main()
