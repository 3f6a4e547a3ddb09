"""simverbs-run on our own programs: its flags, reports and exit statuses."""

import json
import shutil
import signal

from tools.frames import read_pcap
from tools.harness import BIN, RPING, Case, Done, Word, finish, main, run, wait_until
from tools.test_runs import MODES

RUNNER = BIN / "simverbs-run"
PLAIN = BIN / "plain_verbs"
FLUSH = "--fault=on host0 send 3: flush"


def rping(*flags: Word, mode: str = "") -> Done:
    """The real backend, with the server on host0 and the client on host1."""
    return run(
        RUNNER,
        "--devices=2",
        *flags,
        "--",
        RPING,
        "--json",
        "--timeout=5",
        "server,addr=192.0.2.1," + ("" if mode == "fr" else mode),
        f"client,addr=192.0.2.1,source=192.0.2.2,count=5,validate,{mode}",
    )


class Runner(Case):
    def test_a_clean_program_passes_in_silence(self) -> None:
        done = run(RUNNER, "--strict", PLAIN)
        self.check(done, 0, "message 5: success")
        self.assertEqual(done.stderr, "")

    def test_a_misuse_is_reported_and_fails_only_a_strict_run(self) -> None:
        report = "misuse: host0: CQ destroyed while QP 17 uses it"
        self.check(run(RUNNER, FLUSH, "--", PLAIN), 0, "message 3: Work Request Flushed", report)
        self.check(run(RUNNER, FLUSH, "--strict", "--", PLAIN), 1, report)

    def test_leaks_are_reported_and_the_status_stays_the_programs(self) -> None:
        self.check(
            run(RUNNER, "--strict", "--fault=on host0 call create_qp 1: fail ENOMEM", PLAIN),
            2,
            "Cannot allocate memory",
            "host0: 1 region leaked",
            "1 device context leaked",
        )

    def test_a_rule_that_never_fires_fails_the_run(self) -> None:
        for rule in ("on host0 send 9: flush", "on host0 packet 99..: drop-over 64"):
            self.check(run(RUNNER, "--fault", rule, PLAIN), 1, "never fired")

    def test_a_lost_packet_is_sent_again_and_captured(self) -> None:
        capture, trace = self.scratch / "run.pcap", self.scratch / "trace"
        script = self.write("rules", "on host0 packet 1: drop\r\n")
        self.check(run(RUNNER, "--script", script, "--pcap", capture, "--trace", trace, PLAIN), 0)
        self.assertEqual([frame[42] for frame in read_pcap(capture)].count(4), 6)  # SEND_ONLY
        self.assertIn("dropped by a fault", trace.read_text())
        self.check(run(RUNNER, "--pcap=/dev/full", PLAIN), 1, "could not write all of /dev/full")

    def test_the_trace_can_share_stdout(self) -> None:
        self.check(run(RUNNER, "--trace", "-", PLAIN), 0, "tx SEND_ONLY", "message 5: success")

    def test_bad_usage_is_refused_before_the_program_runs(self) -> None:
        for flag, phrase in [
            ("--devices=0", "--devices"),
            ("--seed=-1", "--seed"),
            ("--mtu=1500", "--mtu"),
            ("--nic=mlx", "did you mean 'mlx5'"),
            ("--nic=host3=rxe", "host3"),
            ("--timeout=soon", "--timeout"),
            ("--stric", "--stric"),
            ("--fault=on host1 send 1: flush", "host0"),
            ("--pcap=/no/such/file", "No such file"),
        ]:
            done = run(RUNNER, flag, "--", PLAIN)
            self.check(done, 2, phrase)
            self.assertEqual(done.stdout, "")
        self.check(run(RUNNER), 2, "a program")
        self.check(run(RUNNER, "--", self.scratch / "absent"), 127, "No such file")

    def test_no_output_is_the_program_or_one_of_its_arguments(self) -> None:
        program, data = shutil.copy("/bin/cat", self.scratch), self.write("data", "precious")
        self.check(run(RUNNER, "--trace", program, data), 2, "is a program")
        self.check(run(RUNNER, "--trace", data, "--", program, data), 2, "another input")
        self.check(run(RUNNER, "--pcap", "--strict", program, data), 2, "not the flag")
        self.check(run(program, data), 0, "precious")

    def test_signals_reach_the_program_and_its_death_is_passed_on(self) -> None:
        for number, status in [(signal.SIGTERM, 0), (signal.SIGUSR2, -signal.SIGUSR2)]:
            ready = self.scratch / number.name
            process = self.start(RUNNER, RPING, "-s", "--ready-file", ready)
            wait_until(ready.exists)
            process.send_signal(number)
            self.check(finish(process), status)


class RealBackend(Case):
    def test_every_mode_passes_with_nothing_to_report(self) -> None:
        for mode in MODES:
            with self.subTest(mode):
                self.check(rping("--strict", mode=mode), 0)
        self.check(rping("--strict", "--link=ib"), 0, "InfiniBand")

    def test_faults_reach_its_error_paths(self) -> None:
        for rule, client, server in [
            ("on host1 send 3: resize 12", "peer-disconnected", "bogus-size"),
            ("on host0 write 2: corrupt", "data-mismatch", "ok"),
            ("on host0 read 2: flush", "peer-disconnected", "flushed"),
            ("on host0 read 2: status REM_OP_ERR", "peer-disconnected", "completion-error"),
            ("on host0 read 2: cq-overrun", "peer-disconnected", "completion-error"),
            ("on host1 packet 3: drop", "ok", "ok"),
            ("on host0 read 2: pause 50ms", "ok", "ok"),
            ("on host0 call reg_mr 1: fail ENOMEM", "rejected", "setup-failed"),
            ("on host0 call create_qp 1: fail ENOMEM", "rejected", "setup-failed"),
            ("on host0 call accept 1: fail EINVAL", "rejected", "setup-failed"),
            ("on host1 call post_send 3: fail ENOMEM", "completion-error", "ok"),
        ]:
            with self.subTest(rule):
                done = rping("--fault", rule)
                report = json.loads(done.stdout)
                self.assertEqual(
                    (report["client"]["outcome"], report["server"]["outcome"]), (client, server)
                )
                self.assertNotIn("leaked", done.stderr)

    def test_a_removed_device_is_named(self) -> None:
        self.check(rping("--fault=on host1 send 3: remove-device"), 1, "device-removed")

    def test_an_unknown_address_is_unreachable(self) -> None:
        for address in ("192.0.2.99", "203.0.113.9"):
            self.check(
                run(RUNNER, RPING, "-c", "-a", address, "--timeout=1"),
                3,
                "unreachable",
            )


class Devices(Case):
    def test_device_chooses_the_local_nic(self) -> None:
        ends = ["server,addr=192.0.2.1", "client,addr=192.0.2.1,count=1,device=sim2:1"]
        done = run(RUNNER, "--devices=3", RPING, "--json", *ends)
        self.assertEqual(json.loads(done.stdout)["client"]["path"]["device"], "sim2")
        self.check(run(RUNNER, RPING, "-c", "-a", "host0", "--device=mlx5_9"), 3, "mlx5_9", "sim0")

    def test_the_list_warns_of_a_low_memlock_limit(self) -> None:
        listing: list[Word] = [RPING, "--backend=sim", "--list-devices"]
        self.check(run(*listing, "--sim-limit=memlock=64k"), 0, "register only 64 KiB")
        self.assertEqual(run(*listing).stderr, "")


if __name__ == "__main__":
    main()
