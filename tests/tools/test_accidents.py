"""Runs that must not pass by accident, hang, or lose a file."""

import os
import shutil
import signal
import stat
from xml.etree import ElementTree

from tools.harness import RPING, Case, finish, main, run, sim, sim_json, wait_until

SHORT = "on client send 3: resize 12\n"


class FalsePasses(Case):
    def test_an_interrupted_script_never_passes(self) -> None:
        script = self.write("endless", "options count=1000000000\nexpect client not ok")
        junit, ready = self.scratch / "junit", self.scratch / "ready"
        process = self.start(
            RPING, "--backend=sim", "--script", script, "--junit", junit, "--ready-file", ready
        )
        wait_until(ready.exists)
        process.terminate()
        self.check(finish(process), 1, "interrupted")
        self.assertIsNotNone(ElementTree.parse(junit).find(".//failure"))

    def test_words_are_found_however_they_are_quoted(self) -> None:
        for words in ["12 bytes", '"12 bytes"', "'12 bytes'", "“12  Bytes”", "‘12 bytes’"]:
            for negation, status in [("", 0), ("not", 1)]:
                script = self.write("says", f"{SHORT}expect server {negation} says {words}")
                self.check(sim("--script", script), status)
        for words in ["rdma-cm-event-disconnected", "RDMA_CM_EVENT_DISCONNECTED"]:
            self.check(sim("--script", self.write("says", f"{SHORT}expect client says {words}")), 0)
        absent = "on server call listen 1: fail EIO\nexpect client not says 192.0.2.1:7174"
        self.check(sim("--script", self.write("says", absent)), 1, "expected client not says")

    def test_a_word_that_was_meant_as_something_is_bad_usage(self) -> None:
        self.check(sim("cw.faults"), 2, "--script")
        self.check(sim(self.write("rules", SHORT)), 2, "--script")
        self.check(sim("–V"), 2, "typographic dash")
        self.check(sim("validate"), 2, "--validate")

    def test_a_stall_between_rounds_counts_towards_the_latency(self) -> None:
        stall = ["--max-latency=1ms", "-C30"]
        self.check(sim(*stall, "--fault=on client send 3: hold 5ms"), 1, "above --max-latency")
        self.check(sim(*stall, "--wlat", "-S1k", "--fault=on client write 3: hold 5ms"), 1, "above")

    def test_a_retransmission_is_a_warning_and_a_slow_link_is_not(self) -> None:
        lossy = ["-C50", "--fault=on client packet every 49: drop"]
        self.check(sim(*lossy), 0, "warning", "retransmission")
        report = sim_json(*lossy)
        self.assertGreater(report["client"]["stalled_rounds"], 0)
        self.assertEqual((report["ok"], len(report["warnings"])), (True, 1))
        self.assertEqual(sim_json("--sim-bandwidth=10Mb/s", "-S1M", "-C2")["warnings"], [])

    def test_a_link_local_address_needs_its_interface(self) -> None:
        for role in ("-c", "-s"):
            self.check(run(RPING, role, "-a", "fe80::77"), 2, "%interface")


class LostFiles(Case):
    def test_a_flag_is_not_taken_for_a_file_name(self) -> None:
        for flag in ("--pcap", "--trace", "--html", "--stats-file"):
            self.check(run(RPING, "--backend=sim", flag, "--json", cwd=self.scratch), 2, flag)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_no_output_is_a_program_or_an_input_by_any_link(self) -> None:
        script, kept = self.write("script", SHORT), self.write("kept", "precious")
        os.link(script, self.scratch / "hard")
        (self.scratch / "soft").symlink_to(script)
        program = shutil.copy("/bin/true", self.scratch)
        for output in (self.scratch / "hard", self.scratch / "soft", program):
            self.check(sim("--script", script, "--trace", kept, "--pcap", output), 2, "--pcap")
        self.assertEqual((script.read_text(), kept.read_text()), (SHORT, "precious"))
        self.check(run(program), 0)
        (self.scratch / "dangling").symlink_to("new")
        self.check(sim("--trace", self.scratch / "new", "--pcap", self.scratch / "dangling"), 2)

    def test_a_closed_stdout_does_not_reach_the_capture(self) -> None:
        whole, closed = self.scratch / "whole", self.scratch / "closed"
        sim("-v", "--pcap", whole)
        self.check(run("sh", "-c", '"$0" --backend=sim -v --pcap "$1" >&-', RPING, closed), 1)
        self.assertEqual(closed.read_bytes(), whole.read_bytes())

    def test_a_hangup_or_a_closed_pipe_leaves_whole_reports(self) -> None:
        page, ready = self.scratch / "page", self.scratch / "ready"
        process = self.start(RPING, "--backend=sim", "-C0", "--html", page, "--ready-file", ready)
        wait_until(ready.exists)
        process.send_signal(signal.SIGHUP)
        self.check(finish(process), 0)
        self.assertIn("</html>", page.read_text())
        run("sh", "-c", '"$0" --backend=sim -v -C0 --html "$1" | head -1', RPING, page)
        self.assertIn("</html>", page.read_text())

    def test_a_mistyped_script_is_an_error_case_and_the_report_is_no_script(self) -> None:
        self.write("good", "expect client ok")
        typo = self.write("typo", "on client sned 1: flush")
        junit = self.scratch / "junit.xml"
        for scripts, cases in [(self.scratch, 2), (self.scratch, 2), (typo, 1)]:
            self.check(sim("--script", scripts, "--junit", junit), 2, "typo:1:11")
            report = ElementTree.parse(junit)
            self.assertEqual(len(report.findall(".//testcase")), cases)
            self.assertEqual(len(report.findall(".//error")), 1)


class ReplacedFiles(Case):
    """Each output's flag comes with some words that its file has."""

    OUTPUTS = {
        "--html": "</html>",
        "--trace": "SEND",
        "--prometheus": "simverbs_",
        "--stats-file": "-sim0",
        "--ready-file": "7174",
    }

    def test_a_symbolic_link_stays_and_its_target_is_written(self) -> None:
        (self.scratch / "real").mkdir()
        for flag, words in self.OUTPUTS.items():
            link, target = self.scratch / flag, self.scratch / "real" / flag
            link.symlink_to(f"real/{flag}")
            for _ in ("dangling", "stale"):
                self.check(sim(flag, link), 0)
                self.assertTrue(link.is_symlink())
                self.assertIn(words, target.read_text())
                target.write_text("stale")
        self.assertEqual(sorted(os.listdir(self.scratch / "real")), sorted(self.OUTPUTS))

    def test_a_file_keeps_its_mode_and_its_other_names(self) -> None:
        for flag in ("--html", "--trace", "--prometheus"):
            output, other = self.write(flag, "stale"), self.scratch / f"{flag}-link"
            output.chmod(0o640)
            self.check(sim(flag, output), 0)
            self.assertEqual(stat.S_IMODE(output.stat().st_mode), 0o640)
            output.write_text("stale" * 100_000)
            os.link(output, other)
            self.check(sim(flag, output), 0)
            self.assertIn(self.OUTPUTS[flag], other.read_text())
            self.assertNotIn("stalestale", other.read_text())

    def test_a_file_is_written_in_a_folder_that_cannot_be(self) -> None:
        unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        page, metrics = self.write("page", "stale"), self.write("metrics", "stale")
        self.scratch.chmod(0o555)
        self.addCleanup(self.scratch.chmod, 0o700)
        rping = [*unprivileged, RPING, "--backend=sim"]
        self.check(run(*rping, "--html", self.scratch / "new"), 2, "EACCES")
        self.check(run(*rping, "--html", page, "--prometheus", metrics), 0)
        self.assertIn("</html>", page.read_text())
        self.assertIn("simverbs_", metrics.read_text())

    def test_stdout_by_its_name_keeps_what_else_goes_there(self) -> None:
        for flag in ("--html", "--trace", "--prometheus"):
            log = self.write("log", "earlier\n")
            script = f'"$0" --backend=sim {flag} /dev/stdout >>"$1"'
            self.check(run("sh", "-c", script, RPING, log), 0)
            for words in ("earlier\n", self.OUTPUTS[flag], "min/avg/max"):
                self.assertIn(words, log.read_text())

    def test_a_fifo_gets_the_page(self) -> None:
        fifo = self.scratch / "fifo"
        os.mkfifo(fifo)
        process = self.start(RPING, "--backend=sim", "--html", fifo)
        self.assertIn("</html>", fifo.read_text())
        self.check(finish(process), 0)
        self.assertTrue(fifo.is_fifo())

    def test_a_run_that_is_killed_leaves_the_old_page_and_nothing_else(self) -> None:
        page, ready = self.write("page", "precious"), self.scratch / "ready"
        process = self.start(RPING, "--backend=sim", "-C0", "--html", page, "--ready-file", ready)
        wait_until(ready.exists)
        process.kill()
        finish(process)
        self.assertEqual(page.read_text(), "precious")
        self.assertEqual(sorted(os.listdir(self.scratch)), ["page", "ready"])

    def test_a_page_that_does_not_fit_leaves_the_old_one(self) -> None:
        page = self.write("page", "precious")
        script = 'trap "" XFSZ; ulimit -f 1; exec "$0" --backend=sim --html "$1"'
        self.check(run("sh", "-c", script, RPING, page), 1, "could not write all of", "EFBIG")
        self.assertEqual((page.read_text(), os.listdir(self.scratch)), ("precious", ["page"]))


class Hangs(Case):
    def test_a_pause_cannot_prolong_itself(self) -> None:
        self.check(sim("--rlat", "--fault=on client packet 1..: pause 3s"), 0, "10 rounds")

    def test_short_intervals_do_not_count_out_a_long_wait(self) -> None:
        done = sim("--interval=1us", "--fault=on client send 3: crash")
        self.check(done, 1, "crashed")
        self.assertLess(done.stdout.count("\n"), 200)

    def test_a_signal_ends_a_run_whose_client_is_held_up(self) -> None:
        ready = self.scratch / "ready"
        held = ["--rlat", "--timeout=10ms", "--fault=on client read 2: pause 8000h"]
        process = self.start(RPING, "--backend=sim", "--ready-file", ready, *held)
        wait_until(ready.exists)
        process.terminate()
        self.check(finish(process), 1, "interrupted")


if __name__ == "__main__":
    main()
