"""Many processes on one fabric: servers, hosts, timeouts, and the habits of real programs."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from preload.sandbox import sandboxed_runner
from preload.test_runner import PLAIN, RUNNER
from tools.harness import BIN, RPING, Case, Done, Word, finish, main, run, wait_until

SAMPLES = BIN / "samples"
SERVER = f"--server={RPING} -s"
CLIENT = [RPING, "-c", "-a", "host0", "-V", "-C5"]


def sample_words(name: str, *flags: Word) -> list[Word]:
    return [
        RUNNER,
        "--devices=2",
        *flags,
        "--",
        SAMPLES,
        "--gtest_brief=1",
        f"--gtest_filter=*.{name}",
    ]


def sample(name: str, *flags: Word) -> Done:
    return run(*sample_words(name, *flags))


class Servers(Case):
    def test_a_pair_has_one_count_of_events_and_one_report(self) -> None:
        junit, page = self.scratch / "junit.xml", self.scratch / "page.html"
        self.check(run(RUNNER, "--strict", SERVER, "--", *CLIENT), 0, "5 pings")
        done = run(
            RUNNER,
            SERVER,
            "--json",
            "--junit",
            junit,
            "--html",
            page,
            "--fault=on host0 read 2: flush",
            "--",
            *CLIENT,
        )
        self.check(done, 1, "peer-disconnected", "flushed")
        report = json.loads(done.stdout)
        self.assertEqual((report["program"]["status"], report["servers"][0]["status"]), (1, 1))
        self.assertEqual(len(ElementTree.parse(junit).findall(".//failure")), 1)
        self.assertIn("FAULT on host0 read 2: flush", page.read_text())

    def test_a_server_that_fails_fails_the_run_and_one_that_stays_does_not(self) -> None:
        self.check(run(RUNNER, "--server=exit 7", "true"), 7, "exited with status 7")
        self.check(run(RUNNER, "--strict", SERVER + " -P", "--", *CLIENT), 0)

    def test_a_killed_process_is_a_disconnect_for_its_peer(self) -> None:
        server = f"--server={RPING} -s & sleep 0.005; kill -9 $!"
        done = run(RUNNER, "--deterministic", server, "--", RPING, "-c", "-a", "host0")
        self.check(done, 1, "peer-disconnected (ping ")

    def test_separate_commands_share_a_fabric(self) -> None:
        fabric, ready = self.scratch / "fabric", self.scratch / "ready"
        on: list[Word] = [RUNNER, "--fabric", fabric, "env"]
        server = self.start(*on, "SIMVERBS_HOST=host0", RPING, "-s", "--ready-file", ready)
        wait_until(ready.exists)
        self.assertEqual(fabric.stat().st_mode & 0o077, 0)
        self.check(run(*on, "SIMVERBS_HOST=host1", *CLIENT), 0, "5 pings")
        self.check(finish(server), 0)
        self.assertFalse(fabric.exists())

    def test_a_timeout_says_who_waits_for_what(self) -> None:
        self.check(
            sample("WaitForAReceiveForEver", "--deterministic", "--timeout=2s"),
            124,
            "host0: samples (pid",
            "QP 17 is in RTS",
            "1 send outstanding",
            "to post a receive (RNR)",
            "is armed, and empty",
        )

    def test_every_mode_of_our_rping_passes_on_every_profile(self) -> None:
        for nic in ("mlx5", "irdma", "rxe", "iwarp", "host0=mlx5,host1=rxe"):
            for mode in ("", "--rlat", "--wlat", "--bw", "--manual-qp"):
                with self.subTest(nic=nic, mode=mode):
                    self.check(
                        run(
                            RUNNER,
                            "--strict",
                            "--nic",
                            nic,
                            f"{SERVER} {mode}",
                            "--",
                            *CLIENT,
                            *mode.split(),
                        ),
                        0,
                    )


HOST_SCRIPT = """
import os, socket, sys
listener = socket.create_server(("", 5000))
devices = "/sys/class/infiniband"
print(socket.gethostname(), os.listdir(devices), sorted(os.listdir("/dev/infiniband")))
print(open(devices + "/sim1/ports/1/counters/port_xmit_packets").read().strip(), "packets")
print(socket.create_connection(("host0", 5000)).recv(99).decode())
"""
GREETER = "import socket; c, a = socket.create_server(('', 5000)).accept(); c.send(a[0].encode())"


class Hosts(Case):
    def test_a_host_has_its_own_name_files_and_ports(self) -> None:
        runner = sandboxed_runner(self.scratch)
        python = "/usr/bin/python3"
        done = run(*runner, f'--server={python} -c "{GREETER}"', "--", python, "-c", HOST_SCRIPT)
        self.check(done, 0, "host1 ['sim1'] ['rdma_cm', 'uverbs1']", "0 packets", "192.0.2.2")

    def test_a_rank_chooses_the_host_and_a_missing_one_is_named(self) -> None:
        on: list[Word] = [RUNNER, "--devices=3", "env", "SIMVERBS_HOST=rank"]
        done = run(*on, "SLURM_PROCID=2", RPING, "--list-devices")
        self.check(done, 0, "sim2", "192.0.2.3")
        self.assertNotIn("sim0", done.stdout)
        self.check(run(*on, "PMIX_RANK=5", RPING, "--list-devices"), 3, "--devices 6")

    def test_the_list_of_devices_shows_the_hardware_and_warns_of_a_slow_slot(self) -> None:
        script = (
            f'{RPING} --list-devices; cd "$(find "$SIMVERBS_RUN_FOLDER" -path "*/sim0/device")"; '
            "echo 8.0 GT/s PCIe >current_link_speed; echo 16.0 GT/s PCIe >max_link_speed; "
            "echo 16 >current_link_width; echo 16 >max_link_width; echo 1 >numa_node; "
            f"{RPING} --list-devices"
        )
        done = run(RUNNER, "sh", "-c", script)
        self.check(done, 0, "rate 100 Gb/s, width 4X", "NUMA node 1, PCIe link 8 GT/s x16")
        self.assertEqual(done.stderr.count("the card can do 16 GT/s x16"), 1)

    def test_an_idle_fabric_does_not_wake(self) -> None:
        process = self.start(*sample_words("OutliveTheFabric"))
        assert process.stdout is not None
        while process.stdout.readline() not in ("ready\n", ""):
            pass

        def has_a_still_second() -> bool:
            """The file has the time for which the process has run, and how often it did."""
            usage = Path(f"/proc/{process.pid}/schedstat")
            before = usage.read_text()
            time.sleep(1)
            return usage.read_text() == before

        wait_until(has_a_still_second)
        process.kill()
        self.assertIn("local catastrophic error", finish(process).stdout)

    def test_a_fabric_that_dies_slowly_leaves_nobody_waiting(self) -> None:
        self.check(
            sample("OutliveAFabricThatDiesSlowly"), -signal.SIGKILL, "local catastrophic error"
        )


class Habits(Case):
    def test_a_forked_child_is_seen(self) -> None:
        self.check(
            sample("ForkAndLeak", "--strict", "--fault=on host0 write 1: flush"),
            1,
            "1 QP leaked",
            "PASSED",
        )

    def test_exit_from_a_signal_handler_can_free_a_region(self) -> None:
        for mode in ("--no-deterministic", "--deterministic"):
            self.check(sample("ExitFromAHandler", "--timeout=60s", mode), 0)

    def test_the_other_habits_do_no_harm(self) -> None:
        self.check(sample("EndTheMainThreadFirst", "--timeout=60s"), 0, "worked alone")
        for name in [
            "CloseAllDescriptors",
            "LoadTheLibraryByHand",
            "ReadFromAStoppedProcess",
            "ReachIntoADeadProcess",
            "MigrateWithAnEventUnacknowledged",
        ]:
            with self.subTest(name):
                self.check(
                    sample(name, "--trace", self.scratch / "trace"), 0, "[  PASSED  ] 1 test"
                )

    def test_an_interrupt_comes_once_whoever_it_is_sent_to(self) -> None:
        for send in (os.kill, os.killpg):
            words = [str(word) for word in sample_words("CountInterrupts")]
            with subprocess.Popen(
                words, stdout=subprocess.PIPE, text=True, start_new_session=True
            ) as process:
                assert process.stdout is not None
                while process.stdout.readline() not in ("ready\n", ""):
                    pass
                send(process.pid, signal.SIGINT)
                self.assertIn("[  PASSED  ] 1 test", process.stdout.read())

    def test_the_library_serves_itself_with_no_runner(self) -> None:
        library = BIN / "../lib/simverbs/libsimverbs_preload.so"
        self.check(run("env", f"LD_PRELOAD={library}", PLAIN), 0, "message 5: success")

    def test_a_library_that_starts_before_ours_keeps_its_heap_and_its_dlerror(self) -> None:
        for mode in ("--no-deterministic", "--deterministic"):
            done = run("env", f"LD_PRELOAD={BIN / 'libearly_library.so'}", RUNNER, mode, PLAIN)
            self.check(done, 0, "message 5: success")
            # simverbs-run itself has the library too.
            self.assertEqual(done.stdout.count("undefined symbol: no_such_function\n"), 2)

    def test_valgrind_finds_nothing_of_ours(self) -> None:
        if not shutil.which("valgrind"):
            self.skipTest("valgrind is not installed")
        checked = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=9"]
        self.check(run(RUNNER, "--strict", "--", *checked, PLAIN), 0, "message 5: success")

    def test_memory_that_address_sanitizer_has_poisoned_is_reported(self) -> None:
        # The second has the sanitizer's allocator inside it, ahead of our free.
        for program in (BIN / "overflow", BIN / "own_allocator"):
            self.check(run(RUNNER, "--strict", program), 1, "poisoned, from byte 100 on", "in main")


class Reports(Case):
    def test_repeats_are_folded_and_the_caller_is_named(self) -> None:
        done = sample("RepeatAMistake", "--strict")
        self.check(done, 1, "(samples, pid", "Sample_RepeatAMistake_Test::TestBody(); 30 times)")
        self.assertEqual(done.stderr.count("misuse: "), 1)

    def test_a_probe_is_a_note(self) -> None:
        self.check(
            sample("Probe", "--strict"),
            0,
            "note: host0: a CQ of 2147483647",
            "note: host0: a CQ that has no",
        )

    def test_leaks_after_a_failure_take_one_line(self) -> None:
        done = run(RUNNER, "--fault=on host0 call create_qp 1: fail ENOMEM", PLAIN)
        self.assertEqual(
            [line.count("leaked") for line in done.stderr.splitlines() if "leaked" in line], [4]
        )

    def test_a_pasted_report_is_a_suppression(self) -> None:
        line = sample("RepeatAMistake").stderr
        self.assertIn("no traffic", line)
        for content in (
            line.encode("utf-16"),
            b"# ours\r\n  protection  domain * in it # why\r\nno traffic",
        ):
            done = sample(
                "RepeatAMistake", "--strict", "--suppressions", self.write("known", content)
            )
            self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.check(
            sample("RepeatAMistake", "--strict", "--suppressions", self.write("other", "leaked")), 1
        )
        self.check(sample("Probe", "--suppressions", self.write("all", "leaked\n*\n")), 2, "all:2:")

    def test_a_search_loses_the_event_of_a_careless_sleeper(self) -> None:
        done = sample("SleepWithNoSecondPoll", "--explore=all", "--only=schedule")
        self.check(done, 1, "hang", "poll once more after arming")

    def test_reads_posted_one_by_one_overrun_the_responder_but_not_on_soft_roce(self) -> None:
        # 9 is REM_INV_REQ_ERR, and 5 is WR_FLUSH_ERR.
        done = sample("ReadTooDeeply", "--deterministic")
        self.check(done, 0, "0 9 5 5 are the statuses", "max_dest_rd_atomic")
        done = sample("ReadTooDeeply", "--deterministic", "--nic=rxe")
        self.check(done, 0, "0 0 0 0 are the statuses")


if __name__ == "__main__":
    main()
