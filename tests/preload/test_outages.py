"""Whole hosts fail and come back, by a rule, by --inject and in a search."""

import json
import signal
import subprocess
import sys
from typing import Any

from preload.test_aftermath import CLOCKS, search
from preload.test_runner import RUNNER
from tools.harness import BIN, RPING, Case, Done, Word, finish, main, run, wait_until

FAILOVER = BIN / "failover"
INJECT = f"{RUNNER} --inject"
BOOT_ID = "/proc/sys/kernel/random/boot_id"
ECHO_SERVER = """
import socket
listener = socket.create_server(("", 7000))
while True:
    peer = listener.accept()[0]
    print("called", flush=True)
    while data := peer.recv(9):
        peer.sendall(data)
"""
# It makes the fault strike between two exchanges, and says what became of the second.
ECHO_CLIENT = """
import os, socket, sys, time
peer = socket.create_connection(("host0", 7000), timeout=60)
peer.sendall(b"1")
peer.recv(9)
assert os.system(sys.argv[1]) == 0
start = time.monotonic()
try:
    peer.sendall(b"2")
    answer = peer.recv(9).decode() or "end"
except OSError as error:
    answer = type(error).__name__
print(answer, "after", round(time.monotonic() - start), "s")
"""
IDLE_CLIENT = "import socket, time; p = socket.create_connection(('host0', 7000)); time.sleep(8)"
PATIENT_SERVER = """
from socket import *
listener = create_server(("", 7000))
while True:
    peer = listener.accept()[0]
    {option}
    try:
        peer.recv(9)
        peer.close()
    except OSError:
        {on_error}
"""
TICKS_FOR_240_S = "import time; [time.sleep(0.002) for _ in range(120000)]; peer.settimeout(1)"
QUICK_KEEP_ALIVE = (
    "peer.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1); "
    "peer.setsockopt(SOL_TCP, TCP_KEEPIDLE, 9); peer.setsockopt(SOL_TCP, TCP_KEEPINTVL, 1)"
)


def pair(flaw: str) -> list[Word]:
    return ["--server", f"{FAILOVER} serve {flaw}", "--", FAILOVER, "client", flaw]


class Rules(Case):
    def test_each_flaw_is_told_from_its_repair(self) -> None:
        for flaw, rule in (
            ("waits-to-be-told", "on host1 write 2: reboot 5s host0"),
            ("stays-unplugged", "on host1 write 2: remove-device host0 5s"),
            ("trusts-silence", "on host1 write 2: crash"),
            ("fears-strangers", "at 0s: stray-connection host0"),
        ):
            with self.subTest(flaw):
                flags = ["--deterministic", "--replay", "--survives=5s", "--fault", rule]
                self.check(run(RUNNER, *flags, *pair(flaw)), 1)
                self.check(run(RUNNER, *flags, *pair("none")), 0)

    def test_a_host_starts_again_with_its_files_and_only_a_reboot_changes_its_id(self) -> None:
        for clock in CLOCKS:
            log = self.scratch / clock
            wait = f"until [ $(wc -l <{log}) = $n ]; do sleep 0.05; done"
            script = f"n=1; {wait}; {INJECT} 'kill 0.1s host0'; n=2; {wait}; "
            script += f"{INJECT} 'reboot host0 0.1s'; n=3; {wait}"
            server = f"cat {BOOT_ID} >>{log}; exec {FAILOVER} serve"
            self.check(run(RUNNER, clock, "--strict", "--server", server, "sh", "-c", script), 0)
            first, second, third = log.read_text().split()
            self.assertEqual(first, second)
            self.assertNotEqual(second, third)

    def test_a_crash_ends_every_process_of_the_host_at_once_and_is_no_finding(self) -> None:
        log = self.scratch / "log"
        client = f"(sleep 1; echo child >>{log}) & {FAILOVER} client; echo parent >>{log}"
        words = ["--strict", "--fault=on host1 write 1: crash", "--server", f"{FAILOVER} serve"]
        report = json.loads(run(RUNNER, "--json", *words, "sh", "-c", client).stdout)
        self.assertEqual((report["ok"], report["deterministic"]), (True, True), report)
        self.assertIn("the program was ended by a fault that struck its host", report["notes"])
        self.assertFalse(log.exists())

    def test_a_reboot_does_not_undo_a_servers_own_failure(self) -> None:
        server = f"mkdir {self.scratch}/once && exit 3; sleep 99"
        script = f"{INJECT} 'reboot 1s host0'; sleep 2"
        self.check(run(RUNNER, "--deterministic", "--server", server, "sh", "-c", script), 3)

    def test_a_server_that_cannot_start_again_after_the_program_fails_the_run(self) -> None:
        server = f"mkdir {self.scratch}/lock || exit 3; sleep 999"
        command: list[Word] = [RUNNER, "--inject", "reboot 1m host0"]
        self.check(run(RUNNER, "--deterministic", "--server", server, "--", *command), 3)

    def test_a_server_that_ends_before_it_listens_again_fails_the_run_and_the_search(self) -> None:
        for second_life, status, words in (
            ("sleep 30", 0, ""),
            ("sleep 9; exit 3", 3, "exited with status 3"),
            ("exit 0", 1, "was started again, but it ended before it listened"),
            ("sleep 999", 0, "note: the server on host0 was started again, but it did not listen"),
        ):
            with self.subTest(second_life):
                server = f"--server=mkdir $SIMVERBS_SCRATCH/once || {{ {second_life}; }}; "
                server += f"exec {FAILOVER} serve"
                flags = ["--fault=at 1s: reboot 5s host0", server, "sleep", "2"]
                self.check(run(RUNNER, *flags), status, words)
                self.check(run(RUNNER, "--replay", "--survives=5s", *flags), status, words)

    def test_a_server_that_ends_as_another_starts_again_is_only_late(self) -> None:
        servers = [f"--server={FAILOVER} serve", "--server=sleep 12; exit 1"]
        command: list[Word] = ["--", RUNNER, "--inject", "reboot 10s host0"]
        self.check(run(RUNNER, "--deterministic", *servers, *command), 0, "after the program")

    def test_outages_that_outlast_the_program_keep_their_lengths(self) -> None:
        log = self.scratch / "log"
        note_start = f"date '+%s' >>{log}"
        servers = [f"--server={note_start}; sleep 9999"] * 3
        faults = ("kill 540s host0", "reboot 240s host1", "kill 241s host2")
        script = "; ".join([note_start, *(f"{INJECT} '{fault}'" for fault in faults)])
        self.check(run(RUNNER, "--deterministic", *servers, "sh", "-c", script), 0)
        program, *restarts = map(int, log.read_text().split()[3:])
        self.assertEqual([each - program for each in restarts], [240, 241, 540])

    def test_the_latest_fault_decides_when_a_host_without_power_starts(self) -> None:
        for first, second, lives in (("crash", "kill 1s", 2), ("reboot 1s", "kill", 1)):
            server = f"--server=echo life; exec {FAILOVER} serve"
            script = f"{INJECT} '{first} host0' && {INJECT} '{second} host0' && sleep 5"
            script += f" && {FAILOVER} client" if lives == 2 else ""
            done = run(RUNNER, "--deterministic", server, "sh", "-c", script)
            self.check(done, 0)
            self.assertEqual(done.stdout.split().count("life"), lives)

    def test_a_fault_that_comes_after_the_program_has_tested_nothing(self) -> None:
        words = ["--fault=at 1s: crash host0", f"--server={FAILOVER} serve", "sleep"]
        self.check(run(RUNNER, *words, "0.5"), 1, "fired only after the program had ended")
        self.check(run(RUNNER, *words, "1.5"), 0)

    def test_sigterm_ends_a_run_whose_program_is_paused(self) -> None:
        paused = self.scratch / "paused"
        server = f"--server=sleep 2; {INJECT} 'pause 8000h host1'; >{paused}; "
        server += "while :; do sleep 0.1; done"
        command = [str(RUNNER), "--deterministic", server, "sleep", "9"]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        wait_until(paused.exists)
        process.send_signal(signal.SIGTERM)
        self.check(finish(process), -signal.SIGTERM, "the run was interrupted by SIGTERM")

    def test_a_pause_holds_a_child_that_has_dropped_the_name_of_its_host(self) -> None:
        log = self.scratch / "log"
        server = f"--server=env -u SIMVERBS_HOST sh -c 'sleep 3; date +%S >{log}'"
        script = f"{INJECT} 'pause 20s host0'; sleep 30"
        self.check(run(RUNNER, "--deterministic", server, "sh", "-c", script), 0)
        self.assertEqual(log.read_text(), "21\n")

    def test_the_interface_of_a_removed_device_is_down(self) -> None:
        script = f"{INJECT} 'remove-device host1'; cat /sys/class/net/simnet1/operstate; "
        script += "ip -brief link show simnet1"
        done = run(RUNNER, "--deterministic", "--server=true", "sh", "-c", script)
        self.assertRegex(done.stdout, r"^down\nsimnet1 +DOWN", done.stderr)

    def test_a_pause_holds_a_process_that_starts_during_it(self) -> None:
        script = f"a=$(date +%s); {INJECT} 'pause 9s host0'; b=$(SIMVERBS_HOST=host0 date +%s); "
        script += "echo $((b - a)) s"
        self.check(run(RUNNER, "--deterministic", "--devices=2", "sh", "-c", script), 0, "9 s")

    def test_a_reboot_ends_a_pause(self) -> None:
        script = f"{INJECT} 'pause 1h host0'; {INJECT} 'reboot 1s host0'; {FAILOVER} client"
        server = f"--server={FAILOVER} serve"
        self.check(run(RUNNER, "--deterministic", server, "sh", "-c", script), 0)

    def test_a_program_whose_host_died_before_it_began_has_not_passed(self) -> None:
        done = run(RUNNER, "--fault=at 0s: crash host1", *pair("none"))
        self.check(done, 1, "the program was not started, because a fault had ended its host")

    def test_inject_returns_only_once_the_host_is_dead(self) -> None:
        for clock in CLOCKS:
            server = f"--server=echo $$ >$SIMVERBS_SCRATCH/pid; exec {FAILOVER} serve"
            script = f"{INJECT} 'crash host0'; ! kill -0 $(cat $SIMVERBS_SCRATCH/pid)"
            self.check(run(RUNNER, clock, server, "sh", "-c", script), 0)

    def test_a_fault_that_inject_refuses_fails_the_run(self) -> None:
        for fault, why in (
            ("partition host0", "needs --deterministic"),
            ("link-down host0", "would leave TCP and UDP working"),
            ("crash hots0", "did you mean 'host0'"),
            ("at 1s: crash host0", "only the part of the rule after its colon"),
        ):
            self.check(run(RUNNER, "sh", "-c", f"{INJECT} '{fault}'; true"), 1, "was refused", why)

    def test_what_cannot_be_done_is_refused_with_the_reason(self) -> None:
        cases: list[tuple[list[Word], str]] = [
            (["--no-deterministic", "--fault=at 1s: partition host0"], "machine's own loopback"),
            (["--fault=at 1s: partition 2s"], "needs the hosts"),
            (["--fault=at 1s: partition host0, hots0"], "did you mean 'host0'"),
            (["--fault=at 1s: reboot host0"], "expected a time"),
            (["--fabric", self.scratch / "f", "--fault=at 1s: kill host0"], "with --fabric"),
            (["--survives=1s"], "needs --explore"),
        ]
        for words, why in cases:
            self.check(run(RUNNER, *words, "true"), 2, why)
        self.check(run(RUNNER, "--inject", "crash host0"), 2, "outside a run, give --fault")
        self.check(run(RPING, "--backend=sim", "--fault=at 1ms: kill"), 2, "needs simverbs-run")


class Tcp(Case):
    def exchange(self, fault: str, *flags: Word) -> Done:
        server = f"{sys.executable} -S {self.write('server.py', ECHO_SERVER)}"
        client = [sys.executable, "-S", "-c", ECHO_CLIENT, f"{INJECT} '{fault}'"]
        return run(RUNNER, "--deterministic", *flags, "--server", server, "--", *client)

    def test_it_fails_with_the_fabric(self) -> None:
        for fault, outcome in (
            ("crash host0", "TimeoutError after 60 s"),
            ("reboot 7s host0", "ConnectionResetError after 7 s"),
            ("kill host0", "end after 0 s"),
            ("partition host0 7s", "2 after 7 s"),
            ("link-down 7s host1", "2 after 7 s"),
            ("pause 7s host0", "2 after 7 s"),
        ):
            with self.subTest(fault):
                self.check(self.exchange(fault), 0, outcome)

    def test_a_listener_that_was_closed_again_does_not_start_the_program(self) -> None:
        text = "import socket, time\nsocket.create_server(('', 7000)).close()\ntime.sleep(0.3)"
        server = f"--server={sys.executable} -S {self.write('server.py', text + ECHO_SERVER)}"
        client = ["--", sys.executable, "-S", "-c", IDLE_CLIENT]
        self.check(run(RUNNER, "--deterministic", server, *client), 0, "called")

    def test_only_the_paths_that_a_fault_cuts_are_cut(self) -> None:
        self.check(self.exchange("partition host0,host1", "--devices=3"), 0, "2 after 0 s")
        self.check(self.exchange("link-down host0/1", "--rails=2"), 0, "2 after 0 s")
        switches = "--switch=leaves=2,spines=1"
        self.check(self.exchange("link-down 7s leaf0/spine0", switches), 0, "2 after 7 s")

    def test_a_client_that_is_on_no_one_host_hears_nothing_of_a_crash_either(self) -> None:
        server = f"SIMVERBS_HOST=host0 {sys.executable} -S {self.write('server.py', ECHO_SERVER)}"
        client = f"{sys.executable} -S {self.write('client.py', ECHO_CLIENT)}"
        script = f"{server} & sleep 1; {client} \"{INJECT} 'crash host0'\""
        self.check(run(RUNNER, "--deterministic", "sh", "-c", script), 0, "TimeoutError after 60")

    def test_a_stray_connection_reaches_a_listener_and_an_injected_run_repeats(self) -> None:
        runs = [self.exchange("stray-connection host0", "--json") for _ in range(2)]
        self.assertEqual(runs[0].stderr.count("called"), 2)
        self.assertEqual(*[json.loads(each.stdout)["fingerprint"] for each in runs])


class Search(Case):
    def findings(self, flaw: str, only: str) -> list[tuple[str, str]]:
        report: Any = search("--survives=5s", f"--only={only}", *pair(flaw))
        self.assertGreater(report["scenarios"], 8)
        return [(each["kind"], each["replay"]) for each in report["examples"]]

    def test_it_finds_each_flaw(self) -> None:
        for flaw, fault, kind in (
            ("stays-unplugged", "remove-device", "needless-failure"),
            ("trusts-silence", "crash", "leak"),
            ("fears-strangers", "stray-connection", "needless-failure"),
            ("waits-to-be-told", "reboot", "needless-failure"),
        ):
            with self.subTest(flaw):
                [(found, replay)] = self.findings(flaw, fault)
                self.assertEqual(found, kind)
                self.check(run("sh", "-c", replay), 1, kind)
                self.check(run("sh", "-c", replay.replace(flaw, "none")), 0)

    def test_hosts_that_talk_only_tcp_are_struck_while_the_program_runs(self) -> None:
        client = [sys.executable, "-S", "-c", IDLE_CLIENT]
        keep_alive = "    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)\n    print("
        for text, leaks in ((ECHO_SERVER, 4), (ECHO_SERVER.replace("    print(", keep_alive), 0)):
            server = f"--server={sys.executable} -S {self.write('server.py', text)}"
            report = search("--only=crash,host1", server, "--", *client)
            self.assertEqual((report["by_fault"], report["violations"]), ({"crash": 4}, leaks))

    def test_a_dead_clients_connection_is_a_leak_unless_it_is_closed_in_time(self) -> None:
        for option, on_error, status in (
            ("peer.settimeout(75)", "peer.close()", 0),
            (TICKS_FOR_240_S, "peer.close()", 0),
            ("peer.settimeout(3600)", "peer.close()", 1),
            (QUICK_KEEP_ALIVE, "peer.close()", 0),
            (QUICK_KEEP_ALIVE, "pass", 1),
        ):
            with self.subTest(option=option, on_error=on_error):
                text = PATIENT_SERVER.format(option=option, on_error=on_error)
                server = f"--server={sys.executable} -S {self.write('server.py', text)}"
                flags = ["--replay", "--fault=at 1s: crash host1", server, "--"]
                done = run(RUNNER, *flags, sys.executable, "-S", "-c", IDLE_CLIENT)
                self.check(done, status, "has lost power" if status else "nothing wrong")

    def test_it_finds_nothing_in_the_repaired_programs(self) -> None:
        faults = "crash,reboot,kill,partition,remove-device,stray-connection,pause,link-down"
        self.assertEqual(self.findings("none", faults), [])


if __name__ == "__main__":
    main()
