"""simverbs-run --explore as a command: its limits, its reports and its mistakes."""

import json
import os
import pty
import signal
import subprocess
from typing import Any
from xml.etree import ElementTree

from preload.test_aftermath import LEAKER
from preload.test_runner import PLAIN, RUNNER
from tools.harness import BIN, RPING, Case, Done, Word, finish, main, run, wait_until

PAIR = ["--server", f"{RPING} -s --timeout=1s", "--", RPING, "-c", "-a", "host0", "--timeout=1s"]


def explore(*words: Word) -> Done:
    return run(RUNNER, "--explore=all", *words)


def report_of(*words: Word) -> Any:
    return json.loads(explore("--json", *words).stdout)


class Search(Case):
    def test_a_long_loop_is_sampled_and_the_report_says_so(self) -> None:
        junit = self.scratch / "junit.xml"
        report = report_of("--only=hold,read", "--junit", junit, *PAIR, "-C100")
        self.assertEqual(report["by_fault"], {"hold": 8})
        self.assertEqual(report["left_out"], {"unsampled": 92, "unreached": 0})
        self.assertEqual((report["ok"], report["complete"]), (True, False))
        [skipped] = ElementTree.parse(junit).findall(".//testcase[skipped]")
        self.assertIn("92 faults", skipped.attrib["name"])

    def test_a_call_site_between_two_loops_is_tried(self) -> None:
        loop = f"for n in $(seq 20); do {PLAIN} || exit; done"
        report = report_of(
            "--only=alloc_pd", "--skip=schedule", "sh", "-c", f"{loop}; {BIN}/crasher; {loop}"
        )
        [example] = report["examples"]
        self.assertIn("call alloc_pd 21: fail", example["script"])

    def test_its_json_has_the_keys_of_rpings(self) -> None:
        ours = report_of("--only=alloc_pd", *PAIR, "-C1")
        theirs = json.loads(run(RPING, "--backend=sim", "--explore=1", "--json").stdout)
        self.assertEqual(set(theirs) - set(ours), set())

    def test_deceiving_faults_are_tried_only_when_asked_for(self) -> None:
        plain = report_of("--only=write,host0", *PAIR, "-C1")["by_fault"]
        self.assertEqual({"corrupt", "patch", "resize", "flush"} & set(plain), {"flush"})
        self.assertEqual(
            report_of("--only=corrupt,write", *PAIR, "-C1")["by_fault"], {"corrupt": 1}
        )

    def test_each_nic_gets_its_own_sweep(self) -> None:
        report = report_of("--nic=mlx5,iwarp", "--only=create_qp,host0", *PAIR, "-C1")
        self.assertEqual(report["by_fault"], {"fail": 2})

    def test_a_budget_ends_it_and_the_rest_is_counted(self) -> None:
        done = run(RUNNER, "--explore=1000000", "--budget=2s", "--json", *PAIR, "-C1")
        report = json.loads(done.stdout)
        self.assertFalse(report["complete"])
        self.assertEqual(report["scenarios"] + report["left_out"]["unreached"], 1_000_002)

    def test_the_rest_is_counted_though_no_run_has_ended(self) -> None:
        flags = ["--explore=7", "--no-deterministic", "--budget=1s", "--json"]
        report = json.loads(run(RUNNER, *flags, "sleep", "500").stdout)
        self.assertEqual((report["scenarios"], report["left_out"]["unreached"]), (0, 3 + 7))

    def test_a_lost_packet_costs_no_retry_timer(self) -> None:
        # The CM would send its request again after 4.3 s, and rping waits for only 3.
        pair = ["--server", f"{RPING} -s", "--", RPING, "-c", "-a", "host0", "-C1", "--timeout=3s"]
        self.check(run(RUNNER, "--skip-retry-waits", "--fault=on host1 cm 1: drop", *pair), 0)

    def test_a_signal_ends_it_with_a_report_and_leaves_nothing(self) -> None:
        started, folders = self.scratch / "started", self.scratch / "tmp"
        folders.mkdir()
        program = ["sh", "-c", f"touch {started}; sleep 500"]
        search = self.start("env", f"TMPDIR={folders}", RUNNER, "--explore=all", *program)
        wait_until(started.exists)
        search.send_signal(signal.SIGINT)
        self.check(finish(search), 1, "interrupted")
        self.assertEqual(list(folders.iterdir()), [])

    def test_programs_that_fail_without_faults_are_not_searched(self) -> None:
        junit = self.scratch / "junit.xml"
        done = explore("--junit", junit, "sh", "-c", "echo '<no>'; exit 3")
        self.check(done, 1, "exited with status 3, with no fault at all", "no fault was tried")
        self.assertIn("<no>", ElementTree.parse(junit).findall(".//failure")[0].attrib["message"])
        self.check(explore("true"), 1, "made no call that a fault can strike")

    def test_a_sanitizers_report_is_a_crash_with_its_stack(self) -> None:
        example = report_of(BIN / "overflow", "over")["examples"][0]
        self.assertEqual(example["kind"], "crash")
        self.assertIn("AddressSanitizer", example["message"])
        self.assertIn("main", "".join(example["stack"]))

    def test_a_strict_one_fails_for_a_misuse_that_every_run_has(self) -> None:
        words: list[Word] = ["--devices=2", "--only=modify_qp", "sh", "-c", f"{LEAKER}; {PLAIN}"]
        self.assertTrue(report_of(*words)["ok"])
        report = report_of("--strict", *words)
        self.assertEqual((report["ok"], report["by_fault"]), (False, {"fail": 3}))
        self.check(run("sh", "-c", report["examples"][0]["replay"]), 1, "leaked")

    def test_a_timed_program_that_does_less_has_ignored_nothing(self) -> None:
        report = report_of("--only=delay,host1", *PAIR, "--duration=100us")
        self.assertEqual(report["examples"], [])
        self.assertIn("ignored-failure is not judged", report["notes"][0])

    def test_a_program_may_wait_for_a_deadline_of_its_own(self) -> None:
        for seconds, kinds in [(300, []), (3000, ["hang"])]:
            script = f"{PLAIN} || (sleep {seconds}; exit 1)"
            report = report_of("--only=alloc_pd", "sh", "-c", script)
            self.assertEqual([example["kind"] for example in report["examples"]], kinds)

    def test_a_hang_says_how_long_it_was_waited_for(self) -> None:
        [hang] = report_of("--only=alloc_pd", "sh", "-c", f"{PLAIN} || sleep 999")["examples"]
        self.assertRegex(hang["story"][-1], r"^more time is no cure: .* after 3\d\ds$")

    def test_a_poller_without_lines_of_source_is_shown_in_its_own_code(self) -> None:
        server = "ibv_rc_pingpong -g 0 -n 1"
        words: list[Word] = ["--only=crash,host0,send", "--server", server, "--", *server.split()]
        threads = report_of(*words, "host0")["examples"][0]["threads"]
        self.assertIn("polls, and finds nothing", threads[0])
        # Debian strips the program, and conda-forge does not.
        self.assertRegex(threads[1], r"^  (ibv_rc_pingpong\+0x\w+|main)$")

    def test_a_hang_that_timeout_ends_is_still_one(self) -> None:
        report = report_of("--only=alloc_pd", "timeout", "60", "sh", "-c", f"{PLAIN} || sleep 999")
        self.assertEqual([example["kind"] for example in report["examples"]], ["hang"])

    def test_what_a_process_leaves_at_a_failing_exit_is_no_leak_whatever_its_shell_says(
        self,
    ) -> None:
        self.assertEqual(
            report_of("--only=create_qp", "sh", "-c", f"{PLAIN} || {PLAIN}")["examples"], []
        )

    def test_temporary_files_are_left_as_by_one_run_and_the_others_are_named(self) -> None:
        script = f"mkdir $TMPDIR/job.$$ || exit 9; echo data >$TMPDIR/job.$$/out; {PLAIN}"
        words: list[Word] = [RUNNER, "--explore=all", "--only=alloc_pd", "sh", "-c", script]
        self.check(run("env", f"TMPDIR={self.scratch}", *words), 0, "temporary files, renamed as")
        self.assertEqual((self.scratch / "job.5000003/out").read_text(), "data\n")

    def test_a_hangs_cause_names_only_the_program_that_hung(self) -> None:
        pair: list[Word] = [
            "--server",
            f"{BIN}/planted_server none",
            BIN / "planted_client",
            "no-timeout",
        ]
        examples = report_of("--only=crash", *pair)["examples"]
        self.assertNotEqual(examples, [])
        for example in examples:
            self.assertRegex(
                example["cause"], r"^hang: the program did not end, with a thread in \w+, from"
            )
            self.assertNotIn("; and in", example["cause"])

    def test_runs_that_share_a_name_make_no_finding(self) -> None:
        script = f"mkdir work || exit 9; sleep 0.05; {PLAIN}; status=$?; rmdir work; exit $status"
        for clock in ("--deterministic", "--no-deterministic"):
            words = [clock, "--explore=all", "--jobs=4", "--only=duplicate", "sh", "-c", script]
            self.check(run(RUNNER, *words, cwd=self.scratch), 0, " 0 violations")

    def test_each_run_gets_the_standard_input_and_what_none_reads_is_left(self) -> None:
        search = f"{RUNNER} --explore=all --only=alloc_pd sh -c"
        reader = f"'read word; {PLAIN} || [ $word != boom ] || kill -SEGV $$; exit 0'"
        path = self.write("input", "boom\n")
        for command, phrase in [
            (f"{search} {reader} <{path}", f" <{path}\n"),
            (f"(sleep 0.5; echo boom) | {search} {reader}", "give a replay line the same input"),
        ]:
            self.check(run("sh", "-c", command), 1, "crash: sh was killed by SIGSEGV", phrase)
        self.check(run("sh", "-c", f"{search} {PLAIN}; cat", input="still here"), 0, "still here")

    def test_a_replay_leaves_out_what_the_run_without_faults_has(self) -> None:
        script = f"{LEAKER}; {PLAIN}"
        words: list[Word] = [RUNNER, "--devices=2", "--replay", "--deterministic", "--fault"]
        done = run(*words, "on host0 call create_qp 1: fail ENOMEM", "sh", "-c", script)
        self.check(done, 0, "a search finds nothing wrong")
        done = run(*words, "on host0 send 3: flush", "sh", "-c", script)
        self.check(done, 1, "ignored-failure: the program exited 0", "CQ destroyed while")
        self.check(run(*words, "on host0 send 9: flush", "sh", "-c", script), 1, "never fired")

    def test_the_example_is_one_that_comes_back_every_time(self) -> None:
        # It ignores a failed create_qp always, and a failed alloc_pd every second time.
        mark = self.scratch / "mark"
        script = f"""
            {PLAIN} 2>&1 | grep -q alloc_pd || exit 0
            if [ -e {mark} ]; then rm {mark}; exit 1; fi
            touch {mark}"""
        report = report_of("--jobs=1", "--only=alloc_pd,create_qp", "sh", "-c", script)
        [example] = [each for each in report["examples"] if each["kind"] == "ignored-failure"]
        self.assertIn("call create_qp 1: fail", example["script"])
        self.assertEqual(example["came_back"], 3)

    def test_runs_that_differ_send_it_to_the_wall_clock(self) -> None:
        mark = self.scratch / "mark"
        first_only = ["sh", "-c", f"[ -e {mark} ] && sleep 0.01; echo 1 >{mark}; {PLAIN}"]
        self.assertTrue(report_of("--only=alloc_pd", *first_only)["deterministic"])
        program = ["sh", "-c", f"sleep 0.0$(wc -l <{mark}); echo >>{mark}; {PLAIN}"]
        report = report_of("--only=alloc_pd", *program)
        self.assertFalse(report["deterministic"])
        self.assertIn("two runs without faults had different fingerprints", report["notes"][0])
        self.assertEqual(report["by_fault"], {"fail": 1})

    def test_the_wall_clock_can_be_asked_for(self) -> None:
        script = f"{PLAIN} || kill -SEGV $$"
        report = report_of("--no-deterministic", "--only=alloc_pd", "sh", "-c", script)
        [example] = report["examples"]
        self.assertEqual((report["scenarios"], example["schedule"]), (3 + 6 + 1, None))
        self.assertNotIn("deterministic", example["replay"])

    def test_a_terminal_gets_findings_as_they_come_and_a_log_a_line_now_and_then(self) -> None:
        words: list[Word] = ["sh", "-c", f"{PLAIN} || kill -SEGV $$"]
        master, slave = pty.openpty()
        with os.fdopen(master, "rb", buffering=0) as terminal:
            command = [str(RUNNER), "--explore=all", "--only=alloc_pd", *map(str, words)]
            subprocess.run(command, stdout=subprocess.DEVNULL, stderr=slave, check=False)
            os.close(slave)
            self.assertIn(b"found crash: sh was killed by SIGSEGV", terminal.read(4096))
        # The line comes after 30 s, which a search that kept time for findings would not reach.
        done = explore("--no-deterministic", "--budget=34s", "sleep", "50")
        self.assertIn("simverbs-run: 0 of 3 runs without faults, 0 findings\n", done.stderr)

    def test_a_check_runs_after_a_pass_and_can_fail_it(self) -> None:
        program = ["sh", "-c", "echo 7 > $SIMVERBS_SCRATCH/answer"]
        self.check(run(RUNNER, "--check", "grep -q 7 $SIMVERBS_SCRATCH/answer", *program), 0)
        self.check(run(RUNNER, "--check", "false", *program), 1, "the check 'false' exited")

    def test_mistakes_are_named(self) -> None:
        for flags, words in [
            (["--explore=none"], "expected all, or a number"),
            (["--explore=all", "--only=flsh"], "did you mean 'flush'"),
            (["--explore=all", "--skip=host7"], "did you mean 'host0'"),
            (["--explore=all", "--only=create_srq"], "leave no fault"),
            (["--explore=all", "--budget=soon"], "--budget: expected a time"),
            (["--explore=all", "--fault=at 1s: flush"], "chooses its own faults"),
            (["--explore=all", "--schedule=plain"], "chooses its own faults, schedules"),
            (["--explore=9", "--only=schedule", "--no-deterministic"], "cannot go with"),
            (["--explore=9", "--shard=0/2"], "expected I/N"),
            (["--explore=9", "--shard=3/2"], "expected I/N"),
            (["--explore=9", "--shard=1/2", "--write-baseline=b"], "give --write-baseline to"),
            (["--judge=hots0"], "did you mean 'host0'"),
            (["--schedule=program afer verb 1: wait 1ms"], "did you mean 'after verb'"),
            (["--probe", ""], "--probe: expected a command"),
            (["--suppressions", f"{BIN}/overflow"], "overflow:1: this is a binary"),
            (["--budget=1s"], "needs --explore"),
            (["--explore=all", "--replay"], "cannot go with --explore"),
            (["--settle=soon"], "--settle: expected a time"),
            (["--stall-timeout=0"], "--stall-timeout: expected a time above 0"),
            (["--nic=all"], "only --explore tries several"),
        ]:
            with self.subTest(flags):
                self.check(run(RUNNER, *flags, *PAIR, "-C1"), 2, words)


if __name__ == "__main__":
    main()
