"""Whole runs on the simulator: output, exit statuses, modes, signals and files."""

import json
import os
import pty
import signal
import subprocess
from typing import Any

from tools.harness import RPING, Case, Word, finish, main, run, sim, sim_json, wait_until

MODES = [
    "mem_mode=mr",
    "mem_mode=dma",
    "mem_mode=reg",
    "mem_mode=mw",
    "server_inv",
    "read_inv",
    "local_dma_lkey",
    "manual_qp",
    "poll",
    "rlat",
    "wlat",
    "bw",
    "bw,duplex",
    "fr",
]


def outcomes(report: Any) -> tuple[str, str]:
    return report["client"]["outcome"], report["server"]["outcome"]


class Pings(Case):
    def test_the_data_is_that_of_stock_rping(self) -> None:
        done = sim("-v", "-V", "-C", 2, "-S", 23)
        self.check(
            done,
            0,
            "\nping data: rdma-ping-1: BCDEFGHIJ\n",
            "server ping data: rdma-ping-0: ABCDEFGHI\n",
            "min/avg/max",
            "(modelled)",
        )
        self.assertEqual(done.stderr, "")

    def test_a_peers_control_bytes_are_escaped(self) -> None:
        self.check(sim("-sv", "-C1", "--fault=on server read 1: patch 0 1b07"), 0, "\\x1b\\x07ma-")

    def test_json_has_the_promised_keys(self) -> None:
        report = sim_json()
        self.assertEqual(
            [report[key] for key in ("schema", "ok", "backend", "seed")], [1, True, "sim", 1]
        )
        self.assertEqual(
            report["client"]["stats"],
            {
                "send_bytes": 320,
                "send_msgs": 20,
                "recv_bytes": 320,
                "recv_msgs": 20,
                "write_bytes": 0,
                "write_msgs": 0,
                "read_bytes": 0,
                "read_msgs": 0,
            },
        )
        path = report["client"]["path"]
        self.assertEqual(
            (path["device"], path["transport"], path["mtu"]), ("sim0", "RoCE v2", 4096)
        )

    def test_the_seed_alone_decides_the_trace(self) -> None:
        first, again, other = (sim("--seed", seed, "--trace=-").stdout for seed in (5, 5, 6))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertIn("READ_RESPONSE_ONLY", first)

    def test_each_fault_gives_its_outcomes_and_status(self) -> None:
        for rule, client, server, status in [
            ("on client send 3: resize 12", "peer-disconnected", "bogus-size", 1),
            ("on server send 1: resize 8", "bogus-size", "peer-disconnected", 1),
            ("on client send 1: patch 12 ffffffff", "peer-disconnected", "bogus-size", 1),
            ("on server write 2: corrupt", "data-mismatch", "ok", 1),
            ("on server read 2: flush", "peer-disconnected", "flushed", 1),
            ("on client packet 3: drop", "ok", "ok", 0),
            ("on server call reg_mr 1: fail ENOMEM", "rejected", "setup-failed", 3),
        ]:
            for seed in range(1, 4):
                with self.subTest(rule=rule, seed=seed):
                    done = sim("-C5", "-V", "--json", "--seed", seed, "--fault", rule)
                    self.assertEqual(outcomes(json.loads(done.stdout)), (client, server))
                    self.assertEqual(done.returncode, status)

    def test_a_failed_completion_is_told_in_full(self) -> None:
        self.check(
            sim("--fault=on server write 3: status REM_ACCESS_ERR"),
            1,
            "(ping 2)",
            "check:",
            "IBV_WC_REM_ACCESS_ERR (status 10), vendor error 0x8a, WRITE of 64 bytes",
        )

    def test_limits_set_the_exit_status(self) -> None:
        self.check(sim("--max-latency=1ms"), 0)
        self.check(sim("--max-latency=1us"), 1, "--max-latency")
        self.check(sim("--bw", "-S64k", "-C200", "--min-bandwidth=90Gb/s"), 0)
        self.check(
            sim("--bw", "-S64k", "--sim-bandwidth=10G", "--min-bandwidth=11G"), 1, "--min-bandwidth"
        )

    def test_a_timed_run_makes_a_round_however_short_it_is(self) -> None:
        for mode in ("--bw", "--rlat", "--wlat", "--fr"):
            self.assertGreater(sim_json("--duration=1ns", mode)["client"]["pings"], 0, mode)

    def test_a_timed_run_prints_a_line_for_each_period(self) -> None:
        report = sim_json("--duration=3500us", "--interval=1ms")
        self.assertEqual([period["end_us"] for period in report["intervals"]], [1000, 2000, 3000])
        self.assertAlmostEqual(report["client"]["elapsed_us"], 3500, delta=20)

    def test_wait_outlasts_a_link_that_is_down_at_first(self) -> None:
        down = "--fault=at 0us: link-down 20s server"
        self.check(sim(down), 3, "unreachable", "<-- missing")
        self.check(sim(down, "--wait=30s"), 0)

    def test_a_sweep_finds_the_boundary(self) -> None:
        self.check(sim("--sizes=auto"), 0, "sizes pass")
        report = sim_json("--sizes=auto", "--fault=on server packet 1..: drop-over 1100")
        # A WRITE_ONLY packet has 60 bytes of headers.
        self.assertEqual(report["smallest_failing_size"], 1041)
        self.assertIn("MTU", report["client"]["advice"])
        self.assertNotIn("size may be smaller", report["client"]["advice"])


class Modes(Case):
    def test_every_mode_passes_on_both_kinds_of_port(self) -> None:
        for mode in MODES:
            for link in ("roce", "ib"):
                with self.subTest(mode=mode, link=link):
                    report = sim_json(f"{mode},size=5000,count=100,validate", "--sim-link", link)
                    self.assertEqual(outcomes(report), ("ok", "ok"))
                    self.assertEqual(report["client"]["pings"], 100)
                    self.assertNotIn("misuses", report)

    def test_latency_follows_the_link_and_is_labelled(self) -> None:
        for mode, kind, expected_us in [
            ("rlat", "round trip", 200),
            ("wlat", "half round trip", 100),
        ]:
            latency = sim_json(f"--{mode}", "--sim-latency=100us")["client"]["latency_us"]
            self.assertEqual(latency["kind"], kind)
            self.assertAlmostEqual(latency["p50"], expected_us, delta=expected_us * 0.03)

    def test_ends_in_different_modes_say_so(self) -> None:
        self.check(sim("server,wlat", "client,bw"), 3, "different modes")

    def test_statistics_are_in_krpings_format(self) -> None:
        self.check(sim("-s", "-C5", "--stats"), 0, "\n1-sim0 160 10 160 10 320 5 320 5\n")

    def test_many_clients_are_listed_and_summed(self) -> None:
        report = sim_json("--clients=50", "-C4", "-V")
        self.assertEqual((report["server"]["pings"], len(report["connections"])), (200, 100))


class Signals(Case):
    def running(self, *words: Word) -> subprocess.Popen[str]:
        stats = self.scratch / "stats"
        stats.unlink(missing_ok=True)
        process = self.start(RPING, "--backend=sim", "--stats-file", stats, *words)
        wait_until(lambda: stats.exists() and "-sim0 " in stats.read_text())
        return process

    def test_stopping_passes_an_endless_run_and_fails_a_counted_one(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            for count, status, outcome in [(0, 0, "ok"), (10**12, 1, "interrupted")]:
                process = self.running("-C", count)
                process.send_signal(number)
                self.check(finish(process), status, f"client ping: {outcome}", "min/avg/max")

    def test_sigusr1_prints_the_counters_and_goes_on(self) -> None:
        process = self.running("-C0", "-s")
        process.send_signal(signal.SIGUSR1)
        assert process.stdout is not None
        self.assertRegex(process.stdout.readline(), r"^1-sim0( \d+){8}\n$")
        self.assertIsNone(process.poll())


class Terminal(Case):
    def watch(self, until: bytes, no_color: str, *words: str) -> bytes:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        with subprocess.Popen(
            [RPING, "--backend=sim", *words],
            stdout=theirs,
            stderr=theirs,
            env={**os.environ, "NO_COLOR": no_color, "TERM": "xterm"},
        ) as process:
            os.close(theirs)
            seen = b""
            while until not in seen:
                seen += os.read(ours, 4096)
            process.kill()
        return seen

    def test_colour_obeys_no_color(self) -> None:
        self.assertIn(b"\x1b[", self.watch(b"min/avg/max", ""))
        self.assertNotIn(b"\x1b[", self.watch(b"min/avg/max", "1"))

    def test_a_long_run_shows_its_progress(self) -> None:
        self.assertRegex(self.watch(b"/s", "", "-C0"), rb"\r\d+ done")


class Files(Case):
    def test_a_file_that_cannot_be_opened_is_refused_and_nothing_is_lost(self) -> None:
        kept = self.write("kept", "precious")
        for flag in ("--pcap", "--html", "--stats-file", "--ready-file"):
            done = sim("--trace", kept, flag, self.scratch / "no/such/folder")
            self.check(done, 2, flag, "No such file")
            self.assertEqual((done.stdout, kept.read_text()), ("", "precious"))

    def test_a_ready_file_is_never_there_without_its_port(self) -> None:
        ready = self.scratch / "ready"
        for _ in range(20):
            ready.unlink(missing_ok=True)
            process = self.start(RPING, "--backend=sim", "-p1234", "--ready-file", ready)
            while not ready.exists() and process.poll() is None:
                pass
            self.assertEqual(ready.read_text(), "1234\n")

    def test_a_file_that_cannot_be_written_in_full_fails_the_run(self) -> None:
        for flag in ("--trace", "--pcap", "--html"):
            self.check(sim(flag, "/dev/full"), 1, "could not write all of /dev/full")
        self.check(run("sh", "-c", '"$0" --backend=sim >/dev/full', RPING), 1, "standard output")


class Links(Case):
    def test_goodput_never_exceeds_the_line_rate(self) -> None:
        flags = ["--bw", "--sim-bandwidth=1600", "--sim-mtu=256", "-S1M", "-C20"]
        self.assertLess(sim_json(*flags)["client"]["gbps"], 1600 * 256 / (256 + 82))

    def test_many_clients_take_fair_turns(self) -> None:
        latency = sim_json("--clients=1000", "-C20")["client"]["latency_us"]
        self.assertLess(latency["p99"], 3 * latency["p50"])


if __name__ == "__main__":
    main()
