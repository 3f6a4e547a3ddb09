"""What a real server's CI needs of the search: --judge, --probe, baselines and shards."""

import json
from typing import Any

from preload.test_aftermath import LEAKER, served
from preload.test_runner import PLAIN, RUNNER
from tools.harness import BIN, RPING, Case, Done, Word, main, run

PING = f"{RPING} -c -a host0 -C1 --timeout=1s"
STURDY = f"{RPING} -s -P --timeout=1s"
# It goes on listening for only as long as its clients behave.
FRAGILE = f"while {RPING} -s --timeout=1s; do :; done; sleep 1000"
PROBE = PING
ASSERTING_CLIENT = ["sh", "-c", f"{PING} || kill -ABRT $$"]


def buggy(server: str, client: str) -> list[Word]:
    return ["--server", f"{BIN}/planted_server {server}", "--", BIN / "planted_client", client]


TWO_CRASHES = ["--only=fail", *buggy("double-free", "unchecked-region")]
CLIENTS_CRASH = (
    "crash: planted_client on hostN was killed by SIGSEGV, "
    "in sge_of, from post_receive, from exchange, from main"
)
CLIENTS_ENTRY = (
    f"{CLIENTS_CRASH}\n  under: host1 call reg_mr: fail, in make_queues, from connect_to_server\n"
)
SERVERS_CRASH = (
    "crash: planted_server on hostN was killed by SIGABRT "
    "(free(): double free detected in tcache N), in close_link, from main"
)
SERVERS_ENTRY = f"{SERVERS_CRASH}\n  under: host0 call accept: fail, in accept_client, from main\n"


def sweep(*words: Word) -> Done:
    return run(RUNNER, "--explore=all", *words)


def report_of(*words: Word) -> Any:
    return json.loads(run(RUNNER, "--json", *words).stdout)


class Servers(Case):
    def test_only_the_judged_hosts_are_held_to_account(self) -> None:
        words: list[Word] = ["--explore=all", "--only=flush", "--server", STURDY, *ASSERTING_CLIENT]
        [example] = report_of(*words)["examples"]
        self.assertIn("sh on host1 was killed by SIGABRT", example["message"])
        self.assertEqual(report_of("--judge=host0", *words)["violations"], 0)
        for host, cause in (("host0", SERVERS_CRASH), ("HOST1", CLIENTS_CRASH)):
            [example] = report_of("--explore=all", "--judge", host, *TWO_CRASHES)["examples"]
            self.assertEqual(example["cause"], cause)

    def test_a_plain_run_judges_in_the_same_way(self) -> None:
        words: list[Word] = [
            "--fault=on host1 send 1: flush",
            "--server",
            STURDY,
            *ASSERTING_CLIENT,
        ]
        self.check(run(RUNNER, "--judge=host0", *words), 0, "which is not judged, was killed")

    def test_a_server_can_be_required_to_end(self) -> None:
        flags = ["--deterministic", "--await-servers", "--server"]
        self.check(run(RUNNER, *flags, f"{RPING} -s", *PING.split()), 0)
        self.check(run(RUNNER, *flags, STURDY, *PING.split()), 124, "host0 did not end", "waits")

    def test_a_probe_finds_a_server_that_has_stopped_serving(self) -> None:
        flags = [
            "--explore=all",
            "--only=flush,link-down,reject",
            "--judge=host0",
            "--probe",
            PROBE,
        ]
        sturdy = report_of(*flags, "--server", STURDY, *PING.split())
        self.assertEqual((sturdy["violations"], sturdy["complete"]), (0, True), sturdy)
        example = report_of(*flags, "--server", FRAGILE, *PING.split())["examples"][0]
        self.assertEqual((example["kind"], example["came_back"]), ("stopped-serving", 3))
        self.check(run("sh", "-c", example["replay"]), 1, f"the probe '{PROBE}' exited")

    def test_a_probe_follows_a_client_that_hangs_and_meets_no_fault(self) -> None:
        flags = ["--deterministic", "--timeout=5s", "--judge=host0", "--server", STURDY]
        client = ["sh", "-c", f"{PING}; sleep 1000"]
        lasting = "--fault=on host1 cm 1..: drop"
        self.assertEqual(report_of(*flags, lasting, "--probe", PING, *client)["probe"]["status"], 0)
        self.check(run(RUNNER, *flags, lasting, "--probe=sleep 1000", *client), 1, "did not end")


class Baselines(Case):
    def test_only_new_findings_fail_and_those_that_are_gone_are_listed(self) -> None:
        path = self.scratch / "accepted"
        one = ["--only=fail", *buggy("none", "unchecked-region")]
        self.check(sweep("--write-baseline", path, *one), 0, "now accepts 1 cause")
        self.assertEqual(path.read_text(), f"simverbs baseline 2\n{CLIENTS_ENTRY}")
        self.check(sweep("--baseline", path, *one), 0, f"accepted, in 1 scenario: {CLIENTS_CRASH}")

        report = report_of("--explore=all", "--baseline", path, *TWO_CRASHES)
        self.assertEqual([each["cause"] for each in report["examples"]], [SERVERS_CRASH])
        self.assertEqual((report["ok"], report["violations"]), (False, 1))
        done = sweep("--baseline", path, "--only=fail", *buggy("none", "none"))
        self.check(done, 0, f"gone, though the baseline has it: {CLIENTS_CRASH}")

    def test_a_narrow_rewrite_keeps_all_that_it_did_not_try_from_any_editor(self) -> None:
        path = self.scratch / "accepted"
        untried = "leak: old\n  under: host0 send: flush\n"
        text = f"# Ours.\nSimverbs  baseline 2\n\n# Bug 7.\n {CLIENTS_ENTRY}# Bug 8.\n{untried}"
        path.write_text(text + "misuse: bare", encoding="utf-16", newline="\r\n")
        self.check(sweep("--baseline", path, "--write-baseline", path, *TWO_CRASHES), 0)
        self.assertEqual(
            path.read_text(),
            f"# Ours.\nsimverbs baseline 2\n# Bug 7.\n{CLIENTS_ENTRY}{SERVERS_ENTRY}"
            f"# Bug 8.\n{untried}misuse: bare\n",
        )

    def test_version_1_opens_says_what_it_cannot_vouch_for_and_is_migrated(self) -> None:
        timer = "crash: service on hostN was killed by SIGABRT, in on_timer"
        path = self.write(
            "accepted", f"simverbs baseline 1\n# Bug 7.\n{timer}\n# Bug 8.\nleak: old\n"
        )
        done = sweep("--baseline", path, "--only=accept", *served("stale-timer"))
        self.check(done, 0, "accepted, in 1 scenario", "2 causes with no 'under:'", "cannot vouch")
        self.check(sweep("--write-baseline", path, *served("stale-timer")), 0, "gone: leak: old")
        text = path.read_text()
        self.assertIn(f"baseline 2\n# Bug 7.\n{timer}, from serve, from main\n  under: ", text)
        self.assertTrue(text.endswith("# Bug 8.\n# gone: leak: old\n"), text)

    def test_a_new_way_to_stop_serving_is_new(self) -> None:
        path, only = self.scratch / "accepted", "--only=host0,create_qp,accept"
        self.check(sweep("--write-baseline", path, only, *served("deaf-after-qp")), 0)
        self.check(sweep("--baseline", path, only, *served("deaf-after-qp")), 0)
        done = sweep("--baseline", path, only, *served("deaf-after-qp", "deaf-after-accept"))
        self.check(
            done, 1, "but not under:", "host0 call accept: fail, in on_request", "1 violations"
        )

    def test_a_stripped_program_has_its_calls_told_apart_by_number(self) -> None:
        path, program = self.scratch / "accepted", self.scratch / "stripped"
        self.check(run("strip", PLAIN, "-o", program), 0)
        script = f"{program} || sleep infinity; {program} || %s"
        words: list[Word] = ["--only=alloc_pd", "sh", "-c"]
        self.check(sweep("--write-baseline", path, *words, script % "exit 1"), 0)
        self.assertIn("under: host0 call alloc_pd 1: fail\n", path.read_text())
        done = sweep("--baseline", path, *words, script % "sleep infinity")
        self.check(done, 1, "host0 call alloc_pd 2: fail")

    def test_an_accepted_finding_hides_no_other_of_its_scenario(self) -> None:
        path = self.scratch / "accepted"
        words: list[Word] = ["--devices=2", "--only=flush,send", "sh", "-c"]
        script = f"{PLAIN} | grep -q Flushed && %s >/dev/null; true"
        self.check(sweep("--write-baseline", path, *words, script % ":"), 0)
        self.check(sweep("--baseline", path, *words, script % ":"), 0)
        report = report_of("--explore=all", "--baseline", path, *words, script % LEAKER)
        self.assertIn("LeakIn", report["examples"][0]["message"])
        self.assertIn("CQ destroyed while", str(report["accepted"]))

    def test_a_search_that_is_cut_short_leaves_the_file_alone(self) -> None:
        text = "simverbs baseline 1\nleak: old\n"
        path = self.write("accepted", text)
        done = run(
            RUNNER, "--explore=999999", "--budget=1s", "--write-baseline", path, *TWO_CRASHES
        )
        self.check(done, 1, "is as it was")
        self.assertEqual((self.scratch / "accepted").read_text(), text)

    def test_what_is_no_baseline_is_neither_read_nor_replaced(self) -> None:
        for text, words in [
            ("", "file:1: a baseline starts with"),
            ("# Notes\nCQ leaked\n", "file:2: a baseline starts with"),
            ("simverbs baseline 3\n", "file:1: this release reads only"),
            ("simverbs baseline 2\nunder: no fault\n", "file:2: a line that starts with"),
            ("simverbs baseline 1\n\nsmash: x\n", "file:3: expected a finding"),
            ("simverbs baseline 1\n\0\1", "file:2: this is a binary file"),
        ]:
            with self.subTest(text):
                path = self.write("file", text)
                self.check(sweep("--baseline", path, "true"), 2, words)
                if text:
                    self.check(sweep("--write-baseline", path, "true"), 2, words)


class Shards(Case):
    def shards(self, count: int, *words: Word) -> list[Word]:
        return [
            self.write(
                f"{number}-of-{count}.json",
                run(RUNNER, "--json", f"--shard={number}/{count}", *words).stdout,
            )
            for number in range(count, 0, -1)
        ]

    def test_their_merge_is_the_report_of_one_machine_with_any_number_of_jobs(self) -> None:
        pair = buggy("double-free", "assumed-order")
        for flags in (["--explore=all", "--only=fail,hold,delay"], ["--explore=60", "--seed=5"]):
            with self.subTest(flags):
                whole = run(RUNNER, "--json", "--jobs=1", *flags, *pair)
                self.assertGreater(json.loads(whole.stdout)["violations"], 1)
                shards = self.shards(3, "--jobs=5", *flags, *pair)
                merged = run(RUNNER, "--json", "--merge", *shards)
                self.assertEqual((merged.returncode, merged.stdout), (1, whole.stdout))

    def test_a_merge_takes_baselines_and_refuses_what_is_not_one_whole_search(self) -> None:
        second, first = self.shards(2, "--explore=all", *TWO_CRASHES)
        path = self.scratch / "accepted"
        self.check(run(RUNNER, "--merge", first, second), 1, "2 violations with 2 causes")
        self.check(run(RUNNER, "--merge", first, second, "--write-baseline", path), 0)
        self.check(run(RUNNER, "--merge", first, second, "--baseline", path), 0, SERVERS_CRASH)

        [other] = self.shards(1, "--explore=1", *TWO_CRASHES)
        cut = self.write("cut", (self.scratch / "1-of-2.json").read_text()[:500])
        cases: list[tuple[list[Word], str]] = [
            ([second], "shard 1 of 2 is missing"),
            ([first, first], "are both shard 1"),
            ([first, other], "are of different searches"),
            ([cut, second], "cut: this is not the JSON of a shard"),
            ([self.write("plain", "{}")], "not the JSON of a search with --shard"),
            ([first, second, "--seed=2"], "--seed has no use"),
        ]
        for files, words in cases:
            with self.subTest(words):
                self.check(run(RUNNER, "--merge", *files), 2, words)

    def test_a_merge_refuses_shards_whose_flags_or_runs_without_faults_differ(self) -> None:
        known = self.write("known", "leaked\n")

        def shard(number: int, script: str, *flags: Word) -> Word:
            words: list[Word] = ["--explore=2", f"--shard={number}/2", "--json", *flags]
            program = self.write("program", script)
            return self.write(f"{number}.json", run(RUNNER, *words, "sh", program).stdout)

        first = shard(1, f"{PLAIN}")
        for flag in ("--strict", "--timeout=9s", "--settle=1s", f"--suppressions={known}"):
            done = run(RUNNER, "--merge", first, shard(2, f"{PLAIN}", flag))
            self.check(done, 2, "are of different searches")
        done = run(RUNNER, "--merge", first, shard(2, f"sleep 1; {PLAIN}"))
        self.check(done, 2, "had different runs without faults")


if __name__ == "__main__":
    main()
