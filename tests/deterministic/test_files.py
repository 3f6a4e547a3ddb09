"""A deterministic run's files, locks and output are the machine's, and behave as on Linux."""

import fcntl
import json
import os
import pty
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deterministic.runs import DETERMINISTIC, SUBJECT, Repeats, deterministic, report_of
from preload.test_runner import RUNNER
from tools.harness import PATIENCE_S, Case, Process, Word, finish, main, run, wait_until


def own_folder(case: Case, parent: str) -> Path:
    """A name that holds the first process id of every run."""
    folder = Path(f"{parent}/{case.scratch.name}.5000003")
    case.addCleanup(run, "rm", "-rf", folder)
    return folder


class Files(Case):
    def test_what_a_run_writes_is_there_afterwards_under_any_name(self) -> None:
        for parent in ("/tmp", "/dev/shm"):
            folder = own_folder(self, parent)
            for word in ("first", "second"):
                script = f"mkdir -p {folder}; cd {parent}; echo {word} >>{folder.name}/log"
                self.check(deterministic("sh", "-c", f"{script}; ls -d {folder}*"), 0)
            self.assertEqual((folder / "log").read_text(), "first\nsecond\n")

    def test_the_users_tmpdir_is_the_programs(self) -> None:
        self.write("input", "text")
        copy = ["sh", "-c", "cp $TMPDIR/input $TMPDIR/result"]
        self.check(run("env", f"TMPDIR={self.scratch}", *DETERMINISTIC, *copy), 0)
        self.assertEqual((self.scratch / "result").read_text(), "text")

    def test_a_temporary_name_that_an_earlier_run_has_left_is_an_escape(self) -> None:
        environment = {**os.environ, "TMPDIR": str(self.scratch)}
        self.assertEqual(report_of("mktemp", env=environment)["escapes"], [])
        (escape,) = report_of("mktemp", env=environment)["escapes"]
        self.assertIn(f"could not create {self.scratch}/tmp.", escape)


class SideBySide(Repeats):
    def start_script(self, script: str) -> Process:
        return self.start(*DETERMINISTIC, "--json", "sh", "-c", f"cd {self.scratch}; {script}")

    def start_busy_owner(self, script: str) -> Process:
        """It goes on until the file `stop` is there."""
        process = self.start_script(f"{script}; until [ -e stop ]; do sleep 1; done; rm -r mine")
        wait_until((self.scratch / "mine").exists)
        return process

    def test_runs_that_create_the_same_names_repeat(self) -> None:
        folder = own_folder(self, "/dev/shm")
        script = f"mkdir {folder} && t=$(mktemp) && echo $t && sleep 1 && rmdir {folder} && rm $t"
        self.check(self.repeat([RUNNER], "sh", "-c", script), 0)

    def test_a_run_waits_for_the_owner_of_a_name_by_any_path_and_for_no_other(self) -> None:
        (self.scratch / "link").symlink_to(".")
        owner = self.start_busy_owner("mkdir mine")
        waiter = self.start_script(">started; mkdir link/mine")
        wait_until((self.scratch / "started").exists)
        self.check(finish(self.start_script("mkdir other")), 0)
        self.assertIsNone(waiter.poll())
        self.write("stop", "")
        self.check(finish(owner), 0)
        self.check(finish(waiter), 0, '"escapes": []')

    def test_a_killed_run_lets_go(self) -> None:
        owner = self.start_busy_owner(">mine")
        waiter = self.start_script("rm mine")
        owner.kill()
        self.check(finish(waiter), 0)

    def test_two_runs_share_a_log_that_was_there(self) -> None:
        log = self.write("log", "")
        owner = self.start_busy_owner("echo one >>log; >mine")
        self.check(finish(self.start_script("echo two >>log")), 0)
        self.write("stop", "")
        self.check(finish(owner), 0)
        self.assertEqual(log.read_text(), "one\ntwo\n")

    def test_of_two_runs_that_wait_for_each_other_one_gives_way_and_says_so(self) -> None:
        script = ">{}; until [ -e go ]; do sleep 1; done; cat {}"
        both = [self.start_script(script.format(*names)) for names in ("ab", "ba")]
        wait_until(lambda: all((self.scratch / name).exists() for name in "ab"))
        self.write("go", "")
        (escape,) = (text for each in both for text in json.loads(finish(each).stdout)["escapes"])
        self.assertIn("which another run has created", escape)

    def test_two_runs_talk_through_a_fifo(self) -> None:
        os.mkfifo(self.scratch / "fifo")
        reader, writer = self.start_script("cat fifo"), self.start_script("echo through >fifo")
        self.check(finish(writer), 0)
        self.check(finish(reader), 0, "through")


class Outsiders(Case):
    def test_an_outside_lock_is_waited_for_and_takes_no_virtual_time(self) -> None:
        lock, started = self.write("lock", ""), self.scratch / "started"
        with lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            script = f">{started}; flock {lock} true"
            process = self.start(*DETERMINISTIC, "--json", "--timeout=100ms", "sh", "-c", script)
            wait_until(started.exists)
            time.sleep(0.3)
        self.check(finish(process), 0)

    def test_a_fifo_with_an_outside_writer_is_waited_for(self) -> None:
        fifo = self.scratch / "fifo"
        os.mkfifo(fifo)
        process = self.start(*DETERMINISTIC, "cat", fifo)
        with fifo.open("w") as writer:
            time.sleep(0.3)
            writer.write("late")
        self.check(finish(process), 0, "late")

    def test_the_runs_own_lock_or_fifo_is_a_deadlock(self) -> None:
        os.mkfifo(self.scratch / "old")
        for script in ("flock lock flock lock true", "mkfifo new; cat new", "cat <>old"):
            self.check(deterministic("sh", "-c", script, cwd=self.scratch), 124, "deadlock")


class Output(Case):
    def test_a_slow_reader_changes_nothing(self) -> None:
        def output_after(pause: float) -> tuple[bytes, bytes]:
            words = [str(word) for word in (*DETERMINISTIC, SUBJECT, "flood")]
            with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                time.sleep(pause)
                return process.communicate(timeout=PATIENCE_S)

        with ThreadPoolExecutor() as pool:
            quick, slow = pool.map(output_after, (0, 1.5))
        self.assertEqual(len(quick[0]), 300_000)
        self.assertEqual(slow, quick)

    def test_a_terminal_a_pipe_and_a_file_give_the_same_run(self) -> None:
        script = "import os, sys, time; print(1); print(2, file=sys.stderr); "
        script += "open(sys.argv[1], 'w').write(str((os.isatty(1), time.time_ns())))"
        result = self.scratch / "result"
        words: list[Word] = [*DETERMINISTIC, sys.executable, "-c", script, result]
        controller, terminal = pty.openpty()
        self.addCleanup(os.close, controller)
        self.addCleanup(os.close, terminal)
        results = set()
        with self.write("file", "").open("w") as file:
            for output in (terminal, subprocess.PIPE, subprocess.DEVNULL, file.fileno()):
                result.unlink(missing_ok=True)
                subprocess.run([str(w) for w in words], stdout=output, stderr=output, check=True)
                results.add(result.read_text())
        self.assertEqual(len(results), 1, results)
        self.assertEqual(sorted((self.scratch / "file").read_text().split()), ["1", "2"])


if __name__ == "__main__":
    main()
