"""simverbs-run --explore finds each bug that is planted in client.c and server.c, and no other."""

import json
from typing import Any

from preload.test_runner import RUNNER
from tools.harness import BIN, Case, Word, main, run

CHECK = r'printf "round 0\nround 1\n" | cmp - $SIMVERBS_SCRATCH/echoes'
# The end that has the bug, the bug, what the search calls it, and words of its report.
BUGS = [
    ("client", "unchecked-region", "crash", "SIGSEGV, in sge_of"),
    ("server", "double-free", "crash", "SIGABRT, in close_link"),
    ("client", "no-timeout", "hang", "is armed, and empty"),
    ("client", "unchecked-status", "ignored-failure", "of 128 bytes"),
    ("client", "disconnect-is-success", "ignored-failure", "of 128 bytes"),
    ("client", "assumed-order", "needless-failure", "no echo came"),
    ("server", "late-receive", "needless-failure", "no echo came"),
    ("client", "no-second-poll", "needless-failure", "with no fault at all"),
    ("client", "length-of-the-send", "wrong-result", "cmp"),
    ("server", "sleep-for-completion", "memory", "in post_send"),
    ("client", "leaky-fallback", "leak", "create_qp 1"),
]
# To save time only the twin gets the whole sweep. Each bug gets the kinds of fault that lead to its
# kind of violation.
FAULTS = {
    "crash": "fail",
    "leak": "fail",
    "hang": "crash",
    "ignored-failure": "flush,disconnect,status",
    "needless-failure": "hold,delay,pause",
    "wrong-result": "hold,delay,pause",
    "memory": "drop",
}


def pair(server: str, client: str) -> list[Word]:
    return ["--server", f"{BIN}/planted_server {server}", "--", BIN / "planted_client", client]


def explore(server: str, client: str, *flags: Word) -> Any:
    done = run(RUNNER, "--json", "--timeout=4s", *flags, *pair(server, client))
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1), done
    return report


class Planted(Case):
    def test_the_careful_twin_has_no_finding(self) -> None:
        def outcomes(*flags: Word) -> Any:
            report = explore("none", "none", *flags, "--check", CHECK)
            self.assertEqual((report["examples"], report["complete"]), ([], True), report)
            return report["by_outcome"]

        self.assertEqual(outcomes("--explore=all"), {"failed": 396, "killed": 18, "ok": 282})
        # Which schedules are drawn depends on the system calls that the installed libraries make.
        # So the mixes with exact outcomes have either only faults or only schedules.
        self.assertEqual(outcomes("--explore=60", "--skip=schedule"), {"failed": 20, "ok": 42})
        self.assertEqual(outcomes("--explore=20", "--only=schedule"), {"ok": 22})
        outcomes("--explore=40")

    def test_each_bug_is_found_and_comes_back(self) -> None:
        for end, bug, kind, words in BUGS:
            with self.subTest(bug):
                bugs = (bug, "none") if end == "server" else ("none", bug)
                check = ["--check", CHECK] if kind == "wrong-result" else []
                report = explore(*bugs, "--explore=all", "--only", FAULTS[kind], *check)
                found = [example for example in report["examples"] if example["kind"] == kind]
                self.assertIn(words, json.dumps(found), report)
                self.assertEqual({example["came_back"] for example in found}, {3})

    def test_a_mix_is_shrunk_to_the_one_rule_that_matters_and_its_line_replays_it(self) -> None:
        report = explore("none", "unchecked-region", "--explore=60", "--only=host1,reg_mr,cm")
        example = report["examples"][0]
        self.assertRegex(example["script"], r"\nseed \d+\non host1 call reg_mr 1: fail E\w+\n$")
        self.assertIn("post_receive", "".join(example["stack"]))
        self.assertIn(run("sh", "-c", example["replay"]).returncode, (-11, 139))


if __name__ == "__main__":
    main()
