"""rping --merge, on what launchers make of the nodes' lines."""

import bz2
import gzip
import json
import lzma
import random
import re
from typing import Any

from mesh.clusters import causes_in, healthy_row, line, pair_line
from tools.harness import RPING, Case, Done, Word, main, run

NODES = 6
HEALTHY = [each for node in range(NODES) for each in healthy_row(node, NODES)]


def merge(lines: list[str], *flags: Word) -> Done:
    return run(RPING, "--merge", "-", *flags, input="".join(lines))


def report_of(lines: list[str], *flags: Word) -> Any:
    return json.loads(merge(lines, "--json", *flags).stdout)


def around(node: int, **what: Any) -> list[str]:
    """Every pair that the node has a part in, with that result."""
    others = [other for other in range(NODES) if other != node]
    ends = [(node, other) for other in others] + [(other, node) for other in others]
    return [pair_line(one, other, NODES, **what) for one, other in ends]


def whole(**on_n3: Any) -> list[str]:
    """With all the lines that a node prints. Node 3 has those changes to its `nic` or `port`."""
    lines = []
    for node in range(NODES):
        changes = on_n3 if node == 3 else {}
        device: Any = {"device": "mlx5_0", "port": 1}
        nic: Any = {"address": f"10.0.0.{node}", "switch": f"leaf{node % 2}", "link_gbps": 400}
        nic |= {"pcie_gts": 32, "pcie_lanes": 16, "mtu": 4096, "firmware": "28.2"}
        port: Any = {"counts_retransmissions": True, "outcome": "ok"}
        row = list(healthy_row(node, NODES))[:-1]
        row.append(line("nic", node, NODES, **{**device, **nic, **changes.get("nic", {})}))
        row.append(line("port", node, NODES, **{**device, **port, **changes.get("port", {})}))
        lines += [*row, line("end", node, NODES, lines=len(row) + 1)]
    return lines


class Merge(Case):
    def test_a_healthy_cluster_passes_with_each_ordered_pair_once(self) -> None:
        self.check(merge(HEALTHY), 0, "mesh: ok", "6 nodes, 1 rail, 30 pairs: 30 ok")
        report = report_of(HEALTHY)
        self.assertEqual(len({(pair["from"], pair["to"]) for pair in report["pairs"]}), 30)
        self.assertEqual((len(report["pairs"]), report["suspects"], report["ok"]), (30, [], True))

    def test_prefixes_noise_order_and_files_make_no_difference(self) -> None:
        chance = random.Random(1)
        prefixes = ["12: ", "n7: ", "[1,3]<stdout>:", " 0: ", "\x1b[0m", ""]
        lines = [chance.choice(prefixes) + each.replace("\n", "\r\n") for each in HEALTHY]
        lines += ["srun: error: {n3}: task 3: Exited\n", '{"other": 1}\n', "x" * 300_000 + "\n"]
        chance.shuffle(lines)
        self.assertEqual(report_of(lines), report_of(HEALTHY))
        files = [self.write(f"out{i}", "".join(lines[i::3]).rstrip()) for i in range(3)]
        done = run(RPING, "--json", "--merge", *files)
        self.assertEqual(json.loads(done.stdout), report_of(HEALTHY))

    def test_a_cut_line_loses_only_its_own_pair(self) -> None:
        lines = [*HEALTHY[:2], HEALTHY[2][:90], *HEALTHY[3:]]
        self.check(merge(lines), 1, "29 ok, 1 not reported", "1 line that came cut off")

    def test_a_node_that_said_nothing_is_shown(self) -> None:
        lines = [each for each in HEALTHY if '"node": "n2"' not in each]
        self.check(merge(lines), 1, "suspect: node n2", "it said nothing", "output may have been")
        report = report_of(lines)
        self.assertEqual([node["node"] for node in report["nodes"] if not node["spoke"]], ["n2"])
        self.assertEqual((len(report["pairs"]), report["counts"]["unreported"]), (30, 5))

    def test_a_slow_node_is_a_suspect_and_fails_only_a_limit(self) -> None:
        lines = HEALTHY + around(4, latency_us=400.0, max_latency_us=500.0)
        self.check(merge(lines), 0, "suspect: node n4", "400.0 us, where 5.0 us is typical")
        self.check(merge(lines, "--max-latency=100us"), 1, "10 missed a limit")
        self.assertEqual(causes_in(report_of(lines)), {("node", ("n4",), None)})

    def test_a_slow_node_is_not_charged_with_a_dead_nodes_failures(self) -> None:
        lines = HEALTHY + around(1, latency_us=400.0) + around(3, outcome="timeout")
        whys = {suspect["node"]: suspect["why"] for suspect in report_of(lines)["suspects"]}
        self.assertIn("10 failed", whys["n3"])
        self.assertIn("of the 8 pairs that it has a part in, 8 stood out", whys["n1"])

    def test_a_ports_retransmissions_can_fail_the_run(self) -> None:
        port: Any = {"device": "mlx5_0", "port": 1, "counts_retransmissions": True, "outcome": "ok"}
        lines = [*whole(), line("port", 1, NODES, counters={"roce_adp_retrans": 7}, **port)]
        self.check(merge(lines, "--max-retransmits=7"), 0, "moved on 1 port")
        self.check(merge(lines, "--max-retransmits=6"), 1, "n1: roce_adp_retrans", "rose by 7")

    def test_a_failure_in_any_round_counts_in_any_order(self) -> None:
        bad = around(2, outcome="timeout", round=2, time=1800000060.5, run="b")
        good = [each.replace('"round": 1', '"round": 3') for each in HEALTHY]
        self.assertEqual(report_of(bad + good), report_of(good + bad))
        metrics = self.scratch / "prom"
        done = merge(bad + good, "--prometheus", metrics)
        self.check(
            done, 1, "20 ok, 10 failed", "flaps: 10 pairs", "2027-01-15 08:01:00 UTC (round 2)"
        )
        self.check(done, 1, "are of more than one run")
        self.assertIn("counter\nsimverbs_mesh_failed_probes_total 10\n", metrics.read_text())

    def test_a_limit_that_could_not_be_checked_is_not_met(self) -> None:
        self.check(merge(whole(), "--max-retransmits=0", "--strict"), 0, "mesh: ok")
        cut = whole()[:-2]
        self.check(merge(cut), 0, "warning: lines are missing from n5")
        self.check(merge(cut, "--max-retransmits=0"), 1, "n5: lines are missing, so --max-ret")
        self.check(merge(cut, "--strict"), 1, "--strict: lines are missing from n5")
        self.check(merge(whole()[1:], "--strict"), 1, "--strict: lines are missing from n0")
        done = merge(HEALTHY, "--min-bandwidth=1G")
        self.check(done, 1, "mesh: failed ---", "30 ok", "the nodes ran without --bw")

    def test_the_margins_of_outliers_can_be_set(self) -> None:
        rates = [each.replace("9.0}", '9.0, "gbps": 390}') for each in HEALTHY]
        cases: list[tuple[int, list[str], int]] = [
            (245, [], 10),
            (350, [], 0),
            (350, ["--outlier-bandwidth=90%"], 10),
            (245, ["--outlier-bandwidth=0.5"], 0),
        ]
        for gbps, flags, outliers in cases:
            self.assertEqual(
                report_of(rates + around(1, gbps=gbps), *flags)["counts"]["outlier"], outliers
            )
        slower = HEALTHY + around(1, latency_us=8.0)
        self.check(merge(slower, "--outlier-latency=1.5"), 0, "suspect: node n1")
        self.check(merge(slower, "--outlier-latency=0.5"), 2, "a factor above 1")

    def test_odd_hardware_and_link_errors_name_their_nic(self) -> None:
        cases: list[tuple[Any, str]] = [
            (
                {"nic": {"link_gbps": 200}},
                "link rate is 200 Gb/s, where that of 5 on its rail is 400",
            ),
            ({"nic": {"pcie_lanes": 8}}, "PCIe link is 32 GT/s x8"),
            ({"nic": {"mtu": 1024}}, "MTU is 1024"),
            ({"nic": {"firmware": "28.1"}}, "firmware is 28.1"),
            ({"port": {"counters": {"symbol_error": 50000, "link_downed": 3}}}, "link_downed +3"),
        ]
        for changes, words in cases:
            where = "n3: mlx5_0 port 1, 10.0.0.3, on leaf1"
            self.check(merge(whole(**changes)), 0, "but with 1 suspect", "node n3", words, where)
            self.check(merge(whole(**changes), "--strict"), 1)
        resent = whole(port={"counters": {"roce_adp_retrans": 1}})
        self.check(merge(resent, "--strict"), 1, "error counters moved on n3 (roce_adp_retrans +1)")
        self.check(merge(whole(port={"counters": {"np_cnp_sent": 9}}), "--strict"), 0)

    def test_the_heat_map_is_in_the_order_of_the_switches(self) -> None:
        page = self.scratch / "page.html"
        self.check(merge(whole(), "--html", page), 0)
        labels = re.findall(r'text-anchor="end" class="dim">(n\d)<', page.read_text())
        self.assertEqual(labels, ["n0", "n2", "n4", "n1", "n3", "n5"])

    def test_no_verdict_leaves_no_old_pass_behind(self) -> None:
        metrics = self.write("prom", "simverbs_ok 1\n")
        self.check(merge(["srun: error\n"], "--prometheus", metrics), 2)
        self.assertIn("simverbs_ok 0\n", metrics.read_text())

    def test_lines_that_lie_are_left_out(self) -> None:
        lies: list[dict[str, Any]] = [
            {"to_index": NODES},
            {"to_index": 0},
            {"rail": 1},
            {"index": -1},
            {"latency_us": -5},
            {"latency_us": "fast"},
            {"nodes": 1 << 40},
            {"nodes": 4096, "rails": 32},
        ]
        for lie in lies:
            with self.subTest(lie):
                false = json.dumps({**json.loads(pair_line(0, 1, NODES, outcome="timeout")), **lie})
                self.check(merge([false + "\n", *HEALTHY]), 0, "30 ok", "left out 1 line")

    def test_damage_anywhere_gets_a_verdict(self) -> None:
        chance = random.Random(2)
        for _ in range(30):
            text = list("".join(HEALTHY))
            for _ in range(20):
                text[chance.randrange(len(text))] = chance.choice('{}[]",:\\\n0189-e\0é')
            self.assertIn(merge(text, "--json").returncode, (0, 1, 2))

    def test_two_runs_are_not_mixed(self) -> None:
        self.check(merge([*HEALTHY, *healthy_row(0, 3)]), 1, "4 lines of a run with another hosts")

    def test_a_good_run_does_not_hide_an_interrupted_one(self) -> None:
        stopped = [
            line("start", 1, NODES, run="b"),
            line("end", 1, NODES, run="b", lines=2, interrupted=True),
        ]
        for lines in (whole() + stopped, stopped + whole()):
            self.check(merge(lines, "--strict"), 1, "--strict: a signal interrupted the run on n1")
            self.check(merge(lines), 0, "warning: a signal interrupted the run on n1")

    def test_a_good_run_does_not_hide_that_lines_of_another_are_missing(self) -> None:
        def of_run(name: str, nodes: range) -> list[str]:
            lines = [json.loads(each) | {"run": name, "to_run": name} for each in whole()]
            return [json.dumps(each) + "\n" for each in lines if each["index"] in nodes]

        first = of_run("a", range(NODES))
        self.check(merge(first + of_run("b", range(NODES)), "--strict"), 0, "more than one run")
        done = merge(first + of_run("b", range(4)), "--strict")
        self.check(done, 1, "--strict: lines are missing from n4, n5")

    def test_lines_in_another_encoding_are_refused_even_among_plain_ones(self) -> None:
        good = "".join(whole()).encode()
        plain = self.write("plain", good)
        bad = "".join(around(2, outcome="timeout"))
        for content, phrase in [
            (gzip.compress(bad.encode()), "has gzip data"),
            (bz2.compress(bad.encode()), "has bzip2 data"),
            (lzma.compress(bad.encode()), "has xz data"),
            (bad.encode("utf-16"), "has lines in UTF-16"),
            (bad.encode("utf-16-be"), "has lines in UTF-16"),
            (bad.encode("utf-32"), "has lines in UTF-32"),
            (bad.encode("utf-32-be"), "has lines in UTF-32"),
            (b"\x04\x22\x4d\x18", "has lz4 data"),
            (json.dumps({"log": bad}).encode(), "has lines inside JSON strings"),
        ]:
            other = self.write("other", content)
            self.check(run(RPING, "--merge", plain, other), 2, f"{other} {phrase}")
            # The reader takes 64 KiB at a time, so this splits the first bytes of `content`.
            joined = self.write("joined", good.ljust(65535) + content + good)
            self.check(run(RPING, "--merge", joined), 2, f"{joined} {phrase}")
        self.check(merge(["\0" * 100, *whole()], "--strict"), 0, "mesh: ok")

    def test_an_input_without_lines_is_named(self) -> None:
        plain = self.write("plain", "".join(whole()))
        for text in ("", "srun: error\n", "\0" * 4096):
            other = self.write("other", text)
            done = run(RPING, "--merge", plain, other, "--strict")
            self.check(done, 0, "warning: there is no line of an rping --mesh in", str(other))
        indented = json.dumps(json.loads(pair_line(0, 1, NODES, outcome="timeout")), indent=2)
        self.check(merge([*whole(), indented], "--strict"), 1, "--strict: left out 1 line")

    def test_noise_that_mentions_our_key_is_no_damaged_line(self) -> None:
        for noise in (
            """+ grep '"simverbs_mesh":' out.txt\n""",
            """+ grep '"simverbs_mesh":1' out.txt\n""",
            """+ grep '{"simverbs_mesh":' out.txt\n""",
            'running grep "{\\"simverbs_mesh\\":" out.txt\n',
        ):
            self.check(merge([noise, *whole()], "--strict"), 0, "mesh: ok")

    def test_input_without_a_mesh_is_refused_and_keeps_the_old_page(self) -> None:
        page = self.write("page.html", "yesterday")
        self.check(merge(["srun: error\n"], "--html", page), 2, "no line of an rping --mesh")
        self.check(merge(['{"simverbs_mesh": 2}\n'], "--html", page), 2, "a later release")
        self.check(run(RPING, "--merge", "nowhere", "--html", page), 2, "cannot read nowhere")
        self.check(run(RPING, "--merge", page, "--html", page), 2)
        self.assertEqual(page.read_text(), "yesterday")

    def test_names_and_messages_stay_text(self) -> None:
        name = "</script><img src=x onerror=alert(1)>"
        lines = HEALTHY + around(3, outcome="timeout", message="<b>\x1b[2J</b>")
        page = self.scratch / "page.html"
        done = merge([each.replace('"n3"', f'"{name}"') for each in lines], "--html", page)
        self.check(done, 1, f"suspect: node {name}")
        self.assertNotIn("\x1b", done.stdout)
        self.assertIn("&#60;img src=x", page.read_text())
        for markup in ("<img src=x", "<b>\x1b", "</script><img"):
            self.assertNotIn(markup, page.read_text())


if __name__ == "__main__":
    main()
