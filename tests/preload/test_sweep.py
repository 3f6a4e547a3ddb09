"""What --explore all follows up, and what it tells. Each search is narrowed only to save time."""

import json
import re

from planted.bugs import REPORTED_BUGS, Bug, reported
from preload.test_runner import RUNNER
from preload.test_search import PAIR, explore, report_of
from tools.harness import RPING, Case, Word, main, run

# The bug, the faults that lead to it, the kind of violation, and the rules of its example.
FOLLOWED_UP = [
    ("bad-wr", "post_next", "crash", r"call post_next \d+: fail ENOMEM\n$"),
    ("eintr", "poll", "crash", r"call poll 1: fail EINTR\n$"),
    ("late-error", "mac-change,poll", "crash", r"(call poll \d+: mac-change host1\n.*){2}"),
    ("late-read", "stall", "crash", r"read \d+: stall \d+[um]s\n$"),
    ("polled-deadline", "stall", "crash", r"write 1: stall 300\d+[um]s\n$"),
    ("timer-deadline", "stall", "crash", r"write 1: stall 300\d+[um]s\n$"),
    ("lease", "status", "ignored-failure", r"status \w+\n$"),
    ("second-dial", "status,fail,host1,send,connect", "crash", r"status \w+\n.*connect 2: fail"),
    ("reboot", "kill,reboot,pause,host0,host1,send", "needless-failure", r": reboot 20ms\n$"),
    (
        "unplug",
        "kill,remove-device,pause,host0,host1,send",
        "needless-failure",
        r": remove-device 20ms\n$",
    ),
]


class Sweep(Case):
    def test_each_follow_up_tells_a_bug_from_its_twin(self) -> None:
        for name, only, kind, rules in FOLLOWED_UP:
            with self.subTest(name):
                bug = Bug(reported(name, "bug"), reported(name, "fixed"))
                examples = report_of("--only", only, *bug.command)["examples"]
                [example] = [each for each in examples if each["kind"] == kind]
                self.assertRegex(example["script"], re.compile(rules, re.DOTALL))
                self.assertEqual(example["came_back"], 3)
                self.assertNotEqual(run("sh", "-c", example["replay"]).returncode, 0)
                self.assertEqual(report_of("--only", only, *bug.twin)["examples"], [])

    def test_a_right_program_that_looks_wrong_has_no_finding(self) -> None:
        for name, only in (
            ("watchdog", "poll"),
            ("slow-poller", "pause,stall,drop"),
            ("logins", "status,host1,send"),
            ("hasty", "kill,reboot,remove-device,pause"),
        ):
            with self.subTest(name):
                report = report_of("--only", only, *reported(name, "fixed"))
                self.assertEqual((report["examples"], report["problems"]), ([], []))
                self.assertNotEqual(report["by_fault"], {})

    def test_a_narrowed_search_keeps_an_accepted_finding_of_two_faults(self) -> None:
        baseline = self.scratch / "baseline"
        words: list[Word] = ["--write-baseline", baseline, *reported("second-dial", "bug")]
        self.check(explore("--only=status,fail,host1,send,connect", *words), 0)
        text = baseline.read_text()
        self.assertIn("under: several faults", text)
        self.check(
            explore("--only=fail,host1,reg_mr,resolve_addr", "--baseline", baseline, *words), 0
        )
        self.assertEqual(baseline.read_text(), text)

    def test_a_call_that_no_rule_can_fail_is_not_listed_as_tried(self) -> None:
        report = report_of("--only=create_id", *REPORTED_BUGS["late-error"].twin)
        sites = [site for site in report["call_sites"] if site["call"] == "create_id"]
        self.assertEqual({site["tried"] for site in sites}, {False})

    def test_a_pool_that_wears_out_is_told_from_a_limit_on_retries(self) -> None:
        bug = REPORTED_BUGS["tx-leak"]
        # The checker sees this leak at once, and a scout with a violation is not followed up.
        suppressions = self.scratch / "suppressions"
        suppressions.write_text("is destroyed after a failure\n")
        suppress: list[Word] = ["--only=status", "--suppressions", suppressions]
        [example] = report_of(*suppress, *bug.command)["examples"]
        self.assertIn("though it survives 16 such faults", example["message"])
        self.assertEqual(example["script"].count("status GENERAL_ERR"), 7)
        self.assertEqual(report_of(*suppress, *bug.twin)["examples"], [])

    def test_a_finding_tells_the_fault_the_difference_and_the_failure(self) -> None:
        bug = REPORTED_BUGS["error-opcode"]
        story = report_of("--only=flush", *bug.command)["examples"][0]["story"]
        self.assertRegex(story[0], r"^the fault: on host\d \w+ \d+: flush, in \w+ at \w+\.c:\d+")
        self.assertRegex(story[1], r"^the first difference: host\d got a completion with \w+_ERR")
        self.assertRegex(story[-1], r"^the failure: .* SIGABRT")

    def test_a_finding_tells_of_a_request_that_was_posted_again(self) -> None:
        story = report_of("--only=post_next", *REPORTED_BUGS["bad-wr"].command)["examples"][0][
            "story"
        ]
        self.assertRegex(
            story[1], r"^the first difference: host\d posted \d+ \w+ requests in place of"
        )

    def test_call_sites_are_listed_by_line_with_whether_they_were_tried(self) -> None:
        page = self.scratch / "page.html"
        report = report_of("--only=reg_mr", "--html", page, *REPORTED_BUGS["bad-wr"].twin)
        tried = {site["call"] for site in report["call_sites"] if site["tried"]}
        self.assertEqual(tried, {"reg_mr"})
        [site] = [site for site in report["call_sites"] if site["call"] == "create_cq"]
        self.assertRegex(site["file"], r"^\w+\.c$")
        listed = f"create_cq in {site['function']} at {site['file']}:{site['line']}"
        self.assertIn(listed, page.read_text().split("Never made to fail")[1].split("Made to")[0])

    def test_a_budget_reaches_the_middle_of_a_loop(self) -> None:
        report = report_of("--only=hold,read", "--budget=10m", *PAIR, "-C20")
        self.assertEqual((report["by_fault"], report["complete"]), ({"hold": 20}, True))

    def test_neither_jobs_nor_shards_change_what_is_followed_up(self) -> None:
        words: list[Word] = ["--only=mac-change,poll", *REPORTED_BUGS["late-error"].command]
        whole = report_of("--jobs=1", *words)
        self.assertEqual(report_of("--jobs=3", *words), whole)
        files = [self.scratch / f"{number}.json" for number in (1, 2, 3)]
        for number, file in enumerate(files, 1):
            file.write_text(explore("--json", f"--shard={number}/3", *words).stdout)
        self.assertEqual(json.loads(run(RUNNER, "--json", "--merge", *files).stdout), whole)

    def test_a_watchdog_may_end_a_run_that_a_long_wait_holds_up(self) -> None:
        split = PAIR.index("--") + 1
        pair = [*PAIR[:split], "timeout", "30", *PAIR[split:]]
        report = report_of("--only=pause,host1,send", *pair, "-C1")
        self.assertEqual(report["examples"], [])
        self.assertGreater(report["by_outcome"]["failed"], 0)

    def test_a_watchdog_hides_no_hang_that_outlasts_a_long_wait(self) -> None:
        ping = f"{RPING} -c -a host0 -C1 --timeout=1s || sleep 999"
        words: list[Word] = [*PAIR[:2], "--", "timeout", "30", "sh", "-c", ping]
        [example] = report_of("--only=stall,host1,send", *words)["examples"]
        self.assertEqual(example["kind"], "hang")
        self.assertIn("the first difference: a wait ran out", example["story"][1])

    def test_the_kernels_other_events_reach_the_program(self) -> None:
        for fault, link, events in [
            ("addr-change", "roce", ["ADDR_CHANGE"]),
            ("mac-change host0", "roce", ["UNREACHABLE"]),
            ("sm-change", "ib", ["SM_CHANGE", "CLIENT_REREGISTER"]),
        ]:
            rule = f"--fault=on host1 send 1: {fault}"
            trace = run(
                RUNNER, "--deterministic", "--trace=-", "--link", link, rule, *PAIR, "-C1"
            ).stdout
            for event in events:
                self.assertRegex(trace, f"host1 .*{event}")

    def test_a_rule_at_a_wait_says_what_it_needs(self) -> None:
        rule = "--fault=on host0 call poll 1: fail"
        self.check(run(RUNNER, f"{rule} ENOMEM", "true"), 2, "only with EINTR")
        self.check(run(RUNNER, "--no-deterministic", f"{rule} EINTR", "true"), 2, "--deterministic")


if __name__ == "__main__":
    main()
