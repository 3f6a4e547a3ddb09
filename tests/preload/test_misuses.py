"""Each mistake is reported, every time and at the right place, and its correct twin is not."""

from preload.test_runner import RUNNER
from tools.harness import BIN, Case, Done, Word, main, run

PASSED = "[  PASSED  ]"
CLOCKS = ("--no-deterministic", "--deterministic")


def sample(name: str, *flags: Word) -> Done:
    program: list[Word] = [BIN / "misuse_samples", f"--gtest_filter={name}"]
    return run(RUNNER, "--devices=2", *flags, "--", *program)


class Leaks(Case):
    def test_a_qp_is_reported_where_it_was_made(self) -> None:
        self.assertRegex(sample("Leak.OfAQpThatWasUsedElsewhere").stderr, r"1 QP leaked .*MakeQp")

    def test_each_function_has_its_own_report(self) -> None:
        reports = sample("Leak.FromTwoFunctions").stderr
        self.assertRegex(reports, r"2 protection domains leaked .*LeakInOnePlace")
        self.assertRegex(reports, r"1 protection domain leaked .*LeakInAnother")
        self.assertRegex(reports, r"1 completion channel leaked .*LeakInOnePlace")
        self.assertRegex(reports, r"1 completion channel leaked .*LeakInAnother")

    def test_a_suppression_for_one_function_hides_no_other(self) -> None:
        known = self.write("known", "leaked *LeakInOnePlace\n")
        done = sample("Leak.FromTwoFunctions", "--strict", "--suppressions", known)
        self.check(done, 1, "LeakInAnother")
        self.assertNotIn("LeakInOnePlace", done.stderr)


if __name__ == "__main__":
    main()
