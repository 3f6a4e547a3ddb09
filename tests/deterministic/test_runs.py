"""One seed gives one run: threads, time, chance, deadlocks, and the tools for debugging."""

import json
import re
import shutil
import sys
from pathlib import Path

from deterministic.runs import DETERMINISTIC, SUBJECT, Repeats, deterministic, report_of
from preload.test_processes import CLIENT, SERVER, sample
from preload.test_runner import PLAIN, RUNNER
from tools.harness import BIN, RPING, Case, Word, finish, main, run, wait_until

HERE = Path(__file__).parent


class Repeatability(Repeats):
    def test_linux_behaves_as_it_does_outside(self) -> None:
        self.check(self.repeat([RUNNER], BIN / "linux_test"), 0, "[  PASSED  ]")
        for seed in range(2, 12):
            self.check(deterministic("--seed", seed, BIN / "linux_test", "--gtest_brief=1"), 0)

    def test_the_seed_decides_a_race_and_every_source_of_chance(self) -> None:
        for program in ("race", "chance"):
            self.check(self.repeat([RUNNER], SUBJECT, program), 0)
            outputs = [deterministic("--seed", n, SUBJECT, program).stdout for n in range(1, 6)]
            for values in zip(*(output.split() for output in outputs)):
                self.assertEqual(len(set(values)), 5, outputs)

    def test_every_machine_looks_the_same(self) -> None:
        self.check(self.repeat([RUNNER], SUBJECT, "machine"), 0, "pid 5000003, processor 0 of 4")
        script = "date -u +%F; nproc; grep -c ^processor /proc/cpuinfo; cat /proc/uptime; mktemp -u"
        self.check(self.repeat([RUNNER], "sh", "-c", script), 0, "2030-01-01\n4\n4\n1000.")

    def test_threads_in_python(self) -> None:
        self.check(self.repeat([RUNNER], sys.executable, HERE / "threaded.py"), 0)

    def test_a_pair_with_chance_in_its_faults(self) -> None:
        done = self.repeat([RUNNER], SERVER, "--fault=on host1 packet 20%: drop", "--", *CLIENT)
        self.check(done, 0, "5 pings")

    def test_a_mesh(self) -> None:
        hosts = self.write("hosts", "".join(f"host{n} 192.0.2.{n + 1}\n" for n in range(4)))
        node = f"SIMVERBS_HOST=host$n {RPING} --mesh {hosts}"
        script = f"(for n in 0 1 2 3; do {node} & done; wait) | {RPING} --merge -"
        self.check(self.repeat([RUNNER], "--devices=4", "sh", "-c", script), 0, "12 ok")

    def test_under_the_restrictions_of_docker_only_addresses_may_differ(self) -> None:
        words: list[Word] = [BIN / "sandbox", "docker", *DETERMINISTIC, "--trace=-"]
        commands: list[list[Word]] = [[SERVER, "--", *CLIENT], [BIN / "linux_test"]]
        for command in commands:
            first, second = (run(*words, *command) for _ in range(2))
            self.check(first, 0, "address randomisation cannot be turned off")
            self.assertNotIn("may not repeat", first.stderr)
            self.assertEqual(first.stdout, second.stdout)


class VirtualTime(Case):
    def test_it_jumps_over_a_sleep(self) -> None:
        self.assertEqual(report_of("sleep", "36000000")["virtual_ns"] // 10**6, 36000000 * 1000)

    def test_a_lost_request_costs_its_whole_timeout(self) -> None:
        report = report_of(SERVER, "--fault=on host1 cm 1: drop", "--", *CLIENT)
        self.assertEqual((report["status"], report["virtual_ns"] // 10**8), (0, 42))

    def test_an_at_rule_is_exact(self) -> None:
        flags = ["--trace=-", "--timeout=1s", "--fault=at 4234567ns: disconnect host0"]
        done = deterministic(SERVER, *flags, "--", *CLIENT[:-1])
        self.assertRegex(done.stdout, r"4234\.567 .*FAULT")

    def test_the_timeout_counts_it(self) -> None:
        done = deterministic("--timeout=1000s", "sh", "-c", "while sleep 100; do echo late; done")
        self.check(done, 124, "timed out after 1000s", "sleep (pid", "sleeps")
        self.assertEqual(done.stdout.count("late"), 9)


class Deadlocks(Case):
    def test_each_thread_is_named_with_its_mutex_and_its_line(self) -> None:
        lines = (HERE / "subject.cc").read_text().splitlines()
        (line,) = (n for n, text in enumerate(lines, 1) if "The line of the deadlock" in text)
        done = deterministic("--json", SUBJECT, "deadlock")
        self.check(done, 124, "thread 5000003 waits for a mutex that thread 5000004 holds")
        self.assertIn("thread 5000004 waits for a mutex that thread 5000003 holds", done.stderr)
        self.assertEqual(len(re.findall(rf"LockBoth.* at \S*subject.cc:{line}\n", done.stderr)), 2)
        self.assertTrue(json.loads(done.stdout)["deadlock"])

    def test_a_spin_that_nothing_can_end(self) -> None:
        self.check(deterministic(SUBJECT, "spin"), 124, "deadlock", "spins", "SpinForEver")

    def test_a_wait_for_the_fabric_says_what_the_queues_hold(self) -> None:
        done = sample(
            "SleepWithNoSecondPoll", "--deterministic", "--schedule=program empty poll 1: wait 1ms"
        )
        self.check(done, 124, "deadlock", "waits for descriptor", "holds 1 unread completion")


class Tools(Case):
    def test_gdb_sees_the_same_failure_however_long_it_stops(self) -> None:
        if not shutil.which("gdb"):
            self.skipTest("gdb is not installed")

        def order_in(output: str) -> list[str]:
            return re.findall(r"^order .*", output, re.M)

        plain = deterministic("--seed=7", SUBJECT, "crash")
        commands = ["break Interleave", "run", "shell sleep 2", "continue", "backtrace"]
        gdb = ["gdb", "-batch", "-nx", *(f"-ex={command}" for command in commands), "--args"]
        debugged = deterministic("--seed=7", "--timeout=1s", "--", *gdb, SUBJECT, "crash")
        self.assertRegex(debugged.stdout, r"#0 .*Fail .*subject.cc:\d+")
        self.assertEqual(len(order_in(plain.stdout)), 1)
        self.assertEqual(order_in(debugged.stdout), order_in(plain.stdout))

    def test_gdb_on_a_host_can_start_its_program_through_bash(self) -> None:
        gdb = ["gdb", "-batch", "-nx", "-ex=run", "--args", "hostname"]
        self.check(deterministic("env", "SHELL=/bin/bash", "SIMVERBS_HOST=host0", *gdb), 0, "host0")

    def test_after_sigterm_the_stall_limit_holds_for_a_debugger_too(self) -> None:
        ready = self.scratch / "ready"
        # gdb must be stopped before the SIGTERM comes, or it would simply exit.
        freeze = f"-ex=shell kill -STOP $PPID; touch {ready}"
        process = self.start(
            *DETERMINISTIC, "--stall-timeout=1s", "--", "gdb", "-batch", "-nx", freeze
        )
        wait_until(ready.exists)
        process.terminate()
        self.check(finish(process), 124, "stood still for 1s")

    def test_after_sigterm_the_servers_get_no_more_virtual_time(self) -> None:
        ready, ended, late = (self.scratch / name for name in ("ready", "ended", "late"))
        server = f"until [ -e {ended} ]; do sleep 0.1; done; sleep 1; touch {late}"
        program = f"trap 'touch {ended}; exit' TERM; touch {ready}; while :; do sleep 0.1; done"
        process = self.start(
            *DETERMINISTIC, "--ready=true", "--server", server, "--", "sh", "-c", program
        )
        wait_until(ready.exists)
        process.terminate()
        finish(process)
        self.assertEqual((ended.exists(), late.exists()), (True, False))

    def test_address_sanitizer_finds_a_leak_and_its_programs_repeat(self) -> None:
        self.check(deterministic(BIN / "subject_asan", "leak"), 1, "4 byte(s) leaked")
        first, second = (report_of(BIN / "subject_asan", "race") for _ in range(2))
        self.assertEqual((first["status"], first["escapes"]), (0, []))
        self.assertEqual(first, second)
        self.check(deterministic("--strict", BIN / "overflow"), 1, "poisoned, from byte 100 on")

    def test_what_cannot_work_is_refused(self) -> None:
        self.check(run(BIN / "sandbox", "old-kernel", *DETERMINISTIC, PLAIN), 2, "Linux 5.11")
        self.check(deterministic("--fabric", self.scratch / "fabric", PLAIN), 2, "--fabric")


if __name__ == "__main__":
    main()
