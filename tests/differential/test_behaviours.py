"""Each test in behaviours/ passes on Linux, and in deterministic runs with several seeds."""

from differential.sides import Comparison, on_linux
from tools.harness import BIN, Word, main, run

PROGRAM = BIN / "behaviour_test"
PASSED = "[  PASSED  ] 1 test"


def commands() -> dict[str, list[Word]]:
    """A command for each test, so that a hang or a crash in one hides no other."""
    names = []
    for line in run(PROGRAM, "--gtest_list_tests").stdout.splitlines():
        if line.endswith("."):
            suite = line
        elif line.startswith(" "):
            names.append(suite + line.strip())
    assert names, f"{PROGRAM} lists no test"
    return {name: [PROGRAM, "--gtest_brief=1", f"--gtest_filter={name}"] for name in names}


class Behaviours(Comparison):
    def test_on_linux(self) -> None:
        for name, command in commands().items():
            with self.subTest(name):
                done = on_linux(*command)
                if "[  SKIPPED ]" in done.stdout:
                    self.skipTest(done.stdout)
                self.check(done, 0, PASSED)

    def test_in_deterministic_runs(self) -> None:
        for name, command in commands().items():
            with self.subTest(name):
                for seed in (1, 2):
                    output = self.deterministic_output("--timeout=5s", *command, seed=seed)
                    if "[  SKIPPED ]" in output:
                        self.skipTest(output)
                    self.assertIn(PASSED, output)


if __name__ == "__main__":
    main()
