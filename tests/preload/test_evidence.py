"""Nothing hides a crash or a sanitizer's report, and a crash's cause tells its bug from others."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from preload.test_runner import PLAIN, RUNNER
from tools.harness import BIN, Case, Done, Word, main, run

SOURCE = Path(__file__).parent / "evidence.c"
CXX_SOURCE = SOURCE.with_name("evidence_in_cxx.cc")
EVIDENCE = BIN / "evidence"
HAS_TURNS = (BIN / "../lib/simverbs/libsimverbs_trap.so").exists()
CLOCKS: list[list[Word]] = [[], ["--deterministic"]] if HAS_TURNS else [[]]


def crashes_in(done: Done) -> list[str]:
    return re.findall(r"^simverbs-run: (?:note: )?(?:crash|leak): (.*)", done.stderr, re.M)


class EvidenceCase(Case):
    def build(self, compiler: str, *flags: str, verbs: str = "-libverbs") -> Path:
        if shutil.which(compiler) is None:
            raise unittest.SkipTest(f"{compiler} is not installed")
        program = self.scratch / "evidence"
        self.check(run(compiler, "-w", "-g", *flags, SOURCE, "-o", program, verbs), 0)
        return program

    def expect(self, command: list[Word], *starts: str) -> None:
        """On each clock, the run has one crash for each of `starts`, in that order."""
        for clock in CLOCKS:
            with self.subTest(clock=clock, command=command):
                done = run(RUNNER, *clock, "--", *command)
                crashes = crashes_in(done)
                self.assertEqual(len(crashes), len(starts), done.stderr)
                for crash, start in zip(crashes, starts):
                    self.assertEqual(crash[: len(start)], start)


class HiddenCrashes(EvidenceCase):
    def test_no_number_of_deaths_hides_the_next(self) -> None:
        known = self.write("known", "killed by SIGABRT\n")
        done = run(RUNNER, "--suppressions", known, EVIDENCE, "many_then_one")
        self.check(done, 1)
        self.assertEqual(crashes_in(done), ["evidence was killed by SIGSEGV, in wild_write"])

    def test_a_crash_counts_when_there_is_no_room_to_describe_it(self) -> None:
        self.check(run(RUNNER, EVIDENCE, "unlike_then_one"), 1, "a process was killed by SIGSEGV")

    def test_a_crash_needs_no_descriptor_no_file_and_no_parent_that_waits(self) -> None:
        killed = "evidence was killed by "
        self.expect(
            [EVIDENCE, "unwatched"],
            f"{killed}SIGSEGV, in wild_write",
            f"{killed}SIGTRAP",
            f"{killed}SIGSEGV",
        )

    def test_a_death_that_parent_and_child_both_see_is_one_crash(self) -> None:
        for way, crash in [
            ("old_bug", "evidence was killed by SIGABRT, in check_failed"),
            ("trap", "a child of sh was killed by SIGTRAP"),
            ("recurse", "a child of sh was killed by SIGSEGV"),
        ]:
            self.expect(["sh", "-c", f"{EVIDENCE} {way}; true"], crash)

    def test_an_empty_environment_hides_no_crash(self) -> None:
        for start in ("env -i", "LD_PRELOAD="):
            self.expect(
                ["sh", "-c", f"{start} sh -c '{EVIDENCE} old_bug; true'"],
                "evidence was killed by SIGABRT",
            )

    def test_an_empty_environment_takes_no_process_off_its_host(self) -> None:
        for clock in CLOCKS:
            host: list[Word] = [RUNNER, *clock, "--devices=3", "env", "SIMVERBS_HOST=host1"]
            count = f"uname -n; {EVIDENCE} count_devices"
            done = run(*host, EVIDENCE, "start_in_each_way", count)
            self.assertEqual(done.stdout, "host1\n1 devices\n" * 5, done.stderr)
            done = run(*host, "env", "-u", "SIMVERBS_HOST", EVIDENCE, "count_devices")
            self.assertEqual(done.stdout, "3 devices\n")


class Causes(EvidenceCase):
    def cause_of(self, *command: Word) -> str:
        baseline = self.scratch / "baseline"
        baseline.unlink(missing_ok=True)
        search = ["--explore=all", "--only=alloc_pd", f"--write-baseline={baseline}"]
        done = run(RUNNER, *search, "--json", "--", *command)
        self.assertEqual(json.loads(done.stdout)["examples"][0]["kind"], "crash")
        return baseline.read_text().partition("crash: evidence was killed by ")[2].splitlines()[0]

    def test_a_cause_tells_bugs_apart_and_survives_a_rebuild(self) -> None:
        for build in (["cc", "-O0"], ["cc", "-O2", "-flto"]):
            program = self.build(*build)
            for way, cause in [
                ("assertion", "SIGABRT (Assertion `zero == N' failed), in assertion, from main"),
                ("recurse", "SIGSEGV (stack overflow), in recurse"),
                ("handled_in_a_thread", "SIGSEGV, in wild_write, from crash_in_thread"),
                (
                    "double_free",
                    "SIGABRT (free(): double free detected in tcache N), in double_free, from main",
                ),
            ]:
                with self.subTest(build=build, way=way):
                    self.assertEqual(self.cause_of(program, way, "if-no-pd"), cause)

    def test_failures_through_one_helper_have_causes_of_their_own(self) -> None:
        for way in ("old_bug", "new_bug"):
            cause = f"SIGABRT, in check_failed, from {way}, from main"
            self.assertEqual(self.cause_of(EVIDENCE, way, "if-no-pd"), cause)

    def test_a_name_in_cxx_is_the_same_in_every_build(self) -> None:
        cause = "SIGABRT, in store::Queue::Pop, from store::Drain, from main::operator, from main"
        program = self.scratch / "evidence"
        for build in (["g++", "-O0"], ["g++", "-O2", "-g"], ["clang++", "-O2", "-g"]):
            with self.subTest(build):
                self.check(run(*build, "-std=c++17", CXX_SOURCE, "-o", program), 0)
                self.assertEqual(self.cause_of("sh", "-c", f"{PLAIN} || {program}"), cause)


class Sanitizers(EvidenceCase):
    USE_AFTER_FREE = "AddressSanitizer: heap-use-after-free, in use_after_free"
    LEAK = "LeakSanitizer: memory leak, in leak"
    OVERFLOW = "UndefinedBehaviorSanitizer: signed integer overflow, in big_sum"
    RACE = "ThreadSanitizer: data race, in add_one"

    def expect_report(self, program: Path, way: str, report: str) -> None:
        options = f"log_path={self.scratch}/log:exitcode=0:print_summary=0"
        variables = " ".join(f"{name}SAN_OPTIONS={options}" for name in ("A", "UB", "T", "M"))
        self.expect(["sh", "-c", f"{variables} {program} {way} 2>&-; true"], f"evidence: {report}")

    def test_the_runtimes_of_both_compilers(self) -> None:
        for compiler in ("gcc", "clang"):
            program = self.build(compiler, "-fsanitize=address,undefined")
            self.expect_report(program, "use_after_free", self.USE_AFTER_FREE)
            self.expect_report(program, "leak", self.LEAK)
            self.expect_report(program, "big_sum", self.OVERFLOW)
            self.expect([program, "count_devices"])
            self.expect_report(self.build(compiler, "-fsanitize=thread"), "race", self.RACE)

    def test_memory_sanitizer(self) -> None:
        report = "MemorySanitizer: use-of-uninitialized-value, in unset_byte"
        # It would report the constructor of libnl, which libibverbs needs.
        verbs = str(BIN / "../lib/simverbs/libsimverbs_preload.so")
        program = self.build("clang", "-fsanitize=memory", verbs=verbs)
        self.expect_report(program, "unset_byte", report)

    def test_a_runtime_that_exports_nothing(self) -> None:
        program = self.build("gcc", "-fsanitize=address", "-static-libasan")
        self.expect_report(program, "use_after_free", self.USE_AFTER_FREE)

    def test_the_programs_own_hook_and_options_work_as_they_would(self) -> None:
        program = self.build("gcc", "-fsanitize=address", "-DOWN_HOOKS")
        done = run("env", "ASAN_OPTIONS=exitcode=42", RUNNER, program, "use_after_free")
        self.check(done, 42, "own SUMMARY: AddressSanitizer", self.USE_AFTER_FREE, "freed by")


class CxxRuntime(Case):
    def test_a_c_program_gets_none(self) -> None:
        libraries = [*(BIN / "../lib/simverbs").glob("**/*.so*")]
        self.assertGreaterEqual(len(libraries), 3)
        self.assertNotRegex(run("ldd", *libraries).stdout, r"libstdc\+\+|libgcc_s")
        exported = run("nm", "-D", "--defined-only", *libraries).stdout
        self.assertNotRegex(exported, r"__cxa_|_Unwind_|__gxx_|_Znw")

    def test_an_exception_passes_through_our_functions(self) -> None:
        for clock in CLOCKS:
            self.check(run(RUNNER, *clock, BIN / "evidence_in_cxx", "catch"), 0, "caught")

    def test_a_thread_can_be_cancelled_inside_our_functions(self) -> None:
        os.mkfifo(self.scratch / "fifo")
        for clock in CLOCKS:
            done = run(RUNNER, *clock, EVIDENCE, "cancel_in_open", self.scratch / "fifo")
            self.assertEqual((done.returncode, done.stdout), (0, "cancelled\n"))


class Refusals(Case):
    def test_a_refused_command_leaves_each_output_as_it_was(self) -> None:
        reports = [f"--{flag}={self.write(flag, 'precious')}" for flag in ("html", "junit")]
        streams = [f"--{flag}={self.write(flag, 'precious')}" for flag in ("trace", "pcap")]
        alone = shutil.copy(RUNNER, self.scratch)
        commands: list[list[Word]] = [
            [RUNNER, *reports, "--explore=all", "--only=accept", EVIDENCE, "if-no-pd"],
            ["env", "TMPDIR=/no/such/folder", RUNNER, *reports, *streams, "true"],
            [alone, *reports, *streams, "true"],
        ]
        for command in commands:
            self.check(run(*command), 2)
            for name in ("html", "junit", "trace", "pcap"):
                self.assertEqual((self.scratch / name).read_bytes(), b"precious", command)


if __name__ == "__main__":
    main()
