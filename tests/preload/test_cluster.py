"""simverbs-run --cluster and --logs."""

import json
import os
import re
import shlex
import sys
from textwrap import dedent
from typing import Any

from preload.test_aftermath import CLOCKS, SERVICE
from preload.test_runner import PLAIN, RUNNER
from tools.harness import RPING, Case, Done, Word, main, run

PAIR = f"""\
version: 1
hosts:
  store:
    run: {RPING} -s -C 3
  client:
    program: {RPING} -c -a store -C 3
"""
LINE = re.compile(rb" *(\d+\.\d{6}) ([\w-]+) \| (.*)", re.S)
ABSTRACT_SOCKETS = """
import socket, sys
own = socket.socket(socket.AF_UNIX)
if sys.argv[1:] == ["serve"]:
    own.bind("\\0admin")
    own.listen()
    while True:
        own.accept()[0].send(socket.gethostname().encode())
if sys.argv[1:] == ["bind"]:
    own.bind("\\0admin")
print("refused" if own.connect_ex("\\0admin") else own.recv(9).decode())
"""


class ClusterCase(Case):
    def run_file(self, text: str | bytes, *words: Word, **options: Any) -> Done:
        return run(RUNNER, "--cluster", self.write("cluster.yaml", text), *words, **options)

    def run_hosts(self, hosts: str, *words: Word, **options: Any) -> Done:
        lines = dedent(hosts).strip("\n").splitlines()
        text = "version: 1\nhosts:\n" + "".join(f"  {line}\n" for line in lines)
        return self.run_file(text, *words, **options)


class Names(ClusterCase):
    def test_processes_see_them_on_both_clocks(self) -> None:
        script = """
            echo $SIMVERBS_HOST $(uname -n) $(hostname) $(cat /etc/hostname)
            getent ahostsv4 DB-2 | head -n 1 | cut -d' ' -f1
            getent hosts 192.0.2.1 | tr -s ' '
            env -i SIMVERBS_HOST=db-1 /bin/uname -n
        """
        for clock in CLOCKS:
            with self.subTest(clock):
                done = self.run_hosts("db: {run: 'true', replicas: 2}", clock, "sh", "-c", script)
                expected = "program program program program\n192.0.2.2\n192.0.2.1 db-1\ndb-1\n"
                self.assertEqual(done.stdout, expected, done.stderr)

    def test_the_longest_is_whole_in_etc_hosts_and_in_a_crash(self) -> None:
        name = "n" * 63
        hosts = f"{name}: {{program: 'head -n 1 /etc/hosts; sh -c \"kill -SEGV \\$$\"; true'}}"
        done = self.run_hosts(hosts)
        self.check(done, 1, f"192.0.2.1 {name}\n", f" on {name} was killed by SIGSEGV")

    def test_numbered_names_mean_only_what_the_file_says(self) -> None:
        hosts = "host1: {run: 'true'}\nhost0: {program: getent hosts host0 host1}"
        self.assertEqual(
            self.run_hosts(hosts).stdout.split(), ["2001:db8::2", "host0", "2001:db8::1", "host1"]
        )
        done = self.run_file(PAIR, "--", "env", "SIMVERBS_HOST=host0", PLAIN)
        self.assertIn("expected a host of the cluster file", done.stderr)

    def test_rules_reports_and_traces_use_them(self) -> None:
        trace = self.scratch / "trace"
        flags: list[Word] = ["--json", "--trace", trace, "--judge=store"]
        fault = "--fault=on client/0 packet 1: drop"
        report = json.loads(self.run_file(PAIR + "rails: 2\n", *flags, fault).stdout)
        self.assertTrue(report["ok"], report)
        self.assertEqual(
            (report["program"]["host"], report["servers"][0]["host"]), ("client", "store")
        )
        names = [host["name"] for host in report["hosts"]]
        self.assertEqual(names, ["store/0", "store/1", "client/0", "client/1"])
        self.assertRegex(trace.read_text(), r"client/0 +lost")
        self.assertNotRegex(trace.read_text(), r"host\d")
        self.check(self.run_file(PAIR, "--fault=at 1s: crash stor"), 2, "did you mean 'store'")

    def test_a_search_its_shards_and_its_replay_lines_use_them(self) -> None:
        hosts = f"""
            store: {{run: exec {SERVICE} keeps-qp}}
            client: {{program: {SERVICE} client}}
        """
        search: list[Word] = ["--explore=all", "--only=reg_mr,store", "--json"]
        baseline = self.scratch / "baseline"
        done = self.run_hosts(hosts, *search, "--write-baseline", baseline)
        [example] = json.loads(done.stdout)["examples"]
        self.assertIn("service on store still holds", example["message"])
        self.assertIn("under: store call reg_mr: fail", baseline.read_text())
        self.assertEqual(shlex.split(example["replay"])[-2], "--cluster")
        self.check(run("sh", "-c", example["replay"]), 1, "leak: service on store still holds")

        shards = [
            self.write(f"{index}.json", self.run_hosts(text, *search, f"--shard={part}/2").stdout)
            for index, (part, text) in enumerate(
                [(1, hosts), (2, hosts), (2, hosts.replace("exec ", ""))]
            )
        ]
        self.check(run(RUNNER, "--merge", *shards[:2]), 1, "service on store still holds")
        self.check(run(RUNNER, "--merge", shards[0], shards[2]), 2, "checksum")


class Commands(ClusterCase):
    def test_a_list_and_the_environment_stay_text(self) -> None:
        text = """\
            version: 1
            environment: [A=top, B=top, "C=x=y", HOME]
            x-shared: &shared
              environment: {B: '$HOME `id` "<b>"', N: 007, LD_PRELOAD: libm.so.6}
              program: overridden
            hosts:
              client:
                <<: *shared
                program:
                  - sh
                  - -c
                  - printf "%s|" "$0" "$A" "$B" "$C" "$N" "$HOME"; echo $LD_PRELOAD
                  - $A *
        """
        done = self.run_file(dedent(text), env={**os.environ, "HOME": "/home"})
        self.assertRegex(done.stdout, r"/libsimverbs_preload.so:libm.so.6\n$", done.stderr)
        self.assertIn('$A *|top|$HOME `id` "<b>"|x=y|007|/home|', done.stdout)

    def test_each_host_starts_in_its_folder(self) -> None:
        hosts = """
            plain: {run: touch here}
            db:
              replicas: 2
              run: echo $SIMVERBS_REPLICA >number
              working_dir: data/${SIMVERBS_HOST}
            fresh:
              run: [touch, mark]
              working_dir: $SIMVERBS_SCRATCH/fresh
            client:
              program:
        """
        for clock in CLOCKS:
            with self.subTest(clock):
                check = "--check=test -e $SIMVERBS_SCRATCH/fresh/mark"
                done = self.run_hosts(hosts, clock, check, "sh", "-c", "pwd; hostname", cwd="/")
                self.check(done, 0)
                self.assertEqual(done.stdout, "/\nclient\n")
                self.assertTrue((self.scratch / "here").exists())
                self.assertEqual((self.scratch / "data/db-2/number").read_text(), "2\n")

    def test_a_host_starts_when_those_that_it_depends_on_are_ready(self) -> None:
        hosts = """
            last: {run: date +last=%S, depends_on: [db]}
            db:
              replicas: 2
              run: sleep $((SIMVERBS_REPLICA * 10)); touch up; sleep 1000
              working_dir: $SIMVERBS_SCRATCH/$SIMVERBS_HOST
              ready: test -e up
            early: {run: date +early=%S, depends_on: db-1}
            client: {program: date +program=%S}
        """
        done = self.run_hosts(hosts)
        self.assertRegex(done.stdout, r"^early=1[01]\nlast=2[0-2]\nprogram=2[0-2]\n$")

    def test_a_host_that_is_never_ready_fails_the_run_and_is_named(self) -> None:
        for server, status, when in [
            ("exit 3", 1, "the server had ended"),
            ("sleep 1000", 1, "time ran out"),
        ]:
            with self.subTest(server):
                hosts = f"""
                    db: {{run: {server}, ready: echo no; false}}
                    web: {{run: echo web, depends_on: db}}
                """
                done = self.run_hosts(hosts, "--json", "echo", "started")
                report = json.loads(done.stdout)
                self.check(done, status, "db was not ready: 'echo no;", f"{when}; it said: no")
                self.assertEqual([each["host"] for each in report["servers"]], ["db"])
                self.assertNotRegex(done.stderr, r"(?m)^(web|started)$")

    def test_the_order_of_starting_holds_through_a_reboot(self) -> None:
        hosts = f"""
            db:
              run: sleep 10; touch up; sleep 1000
              ready: test -e up
              working_dir: $SIMVERBS_SCRATCH
            web: {{run: date +web=%S, depends_on: db}}
            chaos:
              run: sleep 1; {RUNNER} --inject 'kill 1s web'; {RUNNER} --inject 'reboot 20s db'
        """
        done = self.run_hosts(hosts, "date", "+program=%S")
        self.assertRegex(done.stdout, r"^web=3[12]\nprogram=3[12]\n$", done.stderr)

    def test_a_server_that_starts_again_is_judged_by_its_ready_command(self) -> None:
        serve = f"exec {RPING} -s -P"
        for second_life, status, words in (
            (f"sleep 9; touch up; {serve}", 0, ""),
            ("sleep 9; exit 3", 3, "exited with status 3"),
            ("exec sleep 999", 1, "did not listen within 60s, and 'test -e up' had not succeeded"),
            (serve, 0, "note: the server on db was started again, but 'test -e up' had not"),
            ("touch up; exec sleep 999", 0, ""),
        ):
            hosts = f"""
                slow:
                  run: sleep 20; touch up; sleep 999
                  ready: rm up
                  working_dir: $SIMVERBS_SCRATCH/slow
                db:
                  run: if rm up; then {second_life}; else touch up; {serve}; fi
                  ready: test -e up
                  working_dir: $SIMVERBS_SCRATCH/db
            """
            with self.subTest(second_life):
                script = f"{RUNNER} --inject 'reboot 1s slow'; {RUNNER} --inject 'reboot 1s db'"
                self.check(self.run_hosts(hosts, "sh", "-c", script), status, words)

    def test_the_traffic_of_a_ready_command_is_not_the_programs(self) -> None:
        hosts = f"db: {{run: {RPING} -s -P, ready: {RPING} -c -a db -C1}}"
        self.check(self.run_hosts(hosts, "--require-traffic", "true"), 1, "no traffic")
        self.check(self.run_hosts(hosts, "--require-traffic", RPING, "-c", "-a", "db", "-C1"), 0)

    def test_each_host_has_its_own_abstract_unix_sockets(self) -> None:
        script = f"{sys.executable} -S {self.write('abstract.py', ABSTRACT_SOCKETS)}"
        hosts = f"""
            db: {{replicas: 2, run: {script} serve}}
            client:
              program: |
                for host in client db-2 db-1; do SIMVERBS_HOST=$host {script}; done
                env -u SIMVERBS_HOST {script}
                env -u SIMVERBS_HOST {script} bind
        """
        done = self.run_hosts(hosts)
        self.assertEqual(done.stdout.split(), ["refused", "db-2", "db-1", "db-1"], done.stderr)
        self.assertIn("Address already in use", done.stderr)

    def test_flags_win_over_the_files_nics_and_rails(self) -> None:
        limits = "ibv_devinfo -v | grep -w max_qp_wr"
        mlx5, irdma = (
            run(RUNNER, "--nic", nic, "sh", "-c", limits).stdout for nic in ("mlx5", "irdma")
        )
        self.assertNotEqual(mlx5, irdma)
        text = f"""\
            version: 1
            nic: irdma
            rails: 2
            hosts:
              a: {{run: {limits}, nic: mlx5}}
              b: {{program: {limits}}}
        """
        self.assertEqual(self.run_file(dedent(text)).stdout, 2 * mlx5 + 2 * irdma)
        done = self.run_file(dedent(text), "--rails=1", "--nic=a=irdma,b=mlx5")
        self.assertEqual(done.stdout, irdma + mlx5)

    def test_the_probe_runs_on_the_programs_host(self) -> None:
        hosts = f"store: {{run: exec {SERVICE}}}\nclient: {{program: {SERVICE} client}}"
        probe = f"--probe=hostname && {SERVICE} client"
        self.check(self.run_hosts(hosts, probe), 0, "client\n")


class Mistakes(ClusterCase):
    def test_each_names_its_line(self) -> None:
        ok = "{run: x}"
        bomb = "x-0: &a0 {k: v}\n" + "".join(
            f"x-{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
        )
        top = [
            ("", 1, "the file is empty"),
            ("hosts: {}", 1, "the version is missing"),
            ("services: {}\nversion: '3.8'", 2, "'version' takes 1 in this release"),
            ("version: 1\nservices: {}", 2, "did you mean 'hosts'"),
            ("version: 1\nversion: 1", 2, "comes twice; the first is on line 1"),
            ("version: 1", 1, "'hosts' is missing"),
            ("version: 1\nhosts: [a]", 2, "not a list"),
            ("version: 1\nrails: 17", 2, "from 1 to 16, not '17'"),
            ("version: 1\nrun: x", 2, "belongs to a host"),
            ("version: 1\nhosts:\n\ta: {run: x}", 3, "a tab indents"),
            ("version: 1\nhosts:\n\u00a0 a: {run: x}", 3, "no-break space"),
            ("version:\u00a01", 1, "no-break space"),
            ("```yaml\nversion: 1\n```", 1, "fence of Markdown"),
            ("version: 1\n---\nhosts: {}", 3, "a second document"),
            ("version: 1\n\0", 2, "not text"),
            ("a: " + "[" * 5000, 1, "nested too deeply"),
            (",", 1, "the file is empty"),
            ("version: 1\nhosts: &a {<<: *a}", 2, "over the limit of 4 MiB"),
            (bomb + "<<: *a11", None, "over the limit of 4 MiB"),
        ]
        hosts = [
            ("a:\n  run: x\n  replica: 2", 3, "unknown key 'replica'; did you mean 'replicas'"),
            ("a:\n  command: x", 2, "did you mean 'run'"),
            ("a:\n  run: x\n  run: y", 3, "'run' comes twice"),
            ("a:\n  run: x\n \tnic: rxe", 3, "a tab indents"),
            ("a:\n  run: echo a: b", 2, "put in quotes"),
            ("a:\n  run: 'x", 2, "never closed"),
            ("a:\n  run: ! x", 2, "starts with '!'"),
            ("a:\n  run: *x", 2, "anchor"),
            ("a:\n  run:", 2, "not nothing"),
            ("a:\n  run: []", 2, "empty command"),
            ("a:\n  run:\n  - x\n  - [y]", 4, "not a list"),
            ('a:\n  run: "x\\0"', 2, "null byte"),
            ("a: {nic: rxe}", 1, "needs 'run'"),
            ("a: {run: x, nic: mlx}", 1, "did you mean 'mlx5'"),
            ("a: {run: x, rails: 2}", 1, "beside 'version'"),
            ("a: {run: x, replicas: 0}", 1, "from 1 to 253"),
            ("a: {run: x, replicas: 253}\nb: {run: x}", 2, "limit of 254 devices"),
            ("a: {run: x, environment: {SIMVERBS_HOST: b}}", 1, "reserved"),
            ("a: {run: x, environment: [A=1, A=2]}", 1, "'A' comes twice"),
            ("a: {run: x, working_dir: $HOME}", 1, "no shell reads"),
            ("a: {run: x, working_dir: cluster.yaml}", 1, "is not a folder"),
            ("a: {run: x, program: y}", 1, "cannot go with 'program'"),
            ("a: {program: x}\nb: {program: x}", 2, "only one host"),
            (f"a: {ok}\na: {ok}", 2, "'a' comes twice"),
            (f"a-b: {ok}\na_b: {ok}", 2, "taken by 'a-b' of line 3"),
            (f"a: {{run: x, replicas: 2}}\na-2: {ok}", 2, "taken by 'a-2'"),
            (f"program: {ok}", 1, "needed for the host of the program"),
            (f"{'n' * 62}: {{run: x, replicas: 2}}", 1, "the limit is 63"),
            *[
                (f"{name}: {ok}", 1, "cannot name a host")
                for name in "Db 1a a/b a,b rank crash send leaf0".split()
            ],
            ("db: {run: x, depends_on: [bd]}", 1, "unknown host 'bd'"),
            ("a: {run: x, depends_on: b}\nb: {program: x}", 1, "the program starts last"),
            ("a: {run: x, depends_on: a}", 1, "cycle: a -> a"),
            (
                "\n".join(f"{a}: {{run: x, depends_on: {b}}}" for a, b in zip("abc", "bcb")),
                2,
                "cycle: b -> c -> b",
            ),
        ]
        for text, line, words in top:
            with self.subTest(text[:80]):
                place = f"cluster.yaml:{line}: " if line else "cluster.yaml:"
                self.check(self.run_file(text, "true"), 2, place, words)
        for text, line, words in hosts:
            with self.subTest(text):
                self.check(self.run_hosts(text, "true"), 2, f"cluster.yaml:{line + 2}: ", words)

    def test_it_can_be_saved_in_any_usual_way(self) -> None:
        text = (
            "---\nversion: 1 # é\nhosts:\n  a:\n    program: |\n      echo é\n      \techo b\n...\n"
        )
        windows = text.replace("\n", "\r\n")
        for saved in (text.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16")):
            with self.subTest(saved):
                self.assertEqual(self.run_file(saved).stdout, "é\nb\n")
        piped = run(RUNNER, "--cluster=/dev/stdin", "--", "hostname", input=text)
        self.assertEqual(piped.stdout, "a\n")

    def test_bad_usage_is_refused(self) -> None:
        self.check(self.run_file(PAIR + "#" * 2**18), 2, "over the limit of 256 KiB")
        self.check(run(RUNNER, "--cluster", self.scratch / "none"), 2, "cannot read")
        self.check(self.run_hosts("a: {run: x}"), 2, "cluster.yaml:2: no host has 'program'")
        self.check(self.run_file(PAIR, "--server=x"), 2, "cannot go with --server")
        self.check(self.run_file(PAIR, "--html", self.scratch / "cluster.yaml"), 2, "another input")
        self.check(self.run_file(PAIR, "--explore=all", "--logs=x"), 2, "add --logs to a finding's")


class Logs(ClusterCase):
    def setUp(self) -> None:
        super().setUp()
        self.logs = self.scratch / "new/logs"

    def lines_of(self, host: str) -> list[tuple[float, bytes]]:
        *lines, rest = (self.logs / f"{host}.log").read_bytes().split(b"\n")
        self.assertEqual(rest, b"")
        found = [match for line in lines if (match := LINE.fullmatch(line))]
        self.assertEqual([match[2].decode() for match in found], len(lines) * [host])
        return [(float(match[1]), match[3]) for match in found]

    def test_each_line_has_its_time_and_the_run_is_the_same(self) -> None:
        hosts = r"""
            db: {run: 'echo one; sleep 30; printf t; sleep 5; echo wo >/dev/stderr', ready: ':'}
            lost: {run: [./missing]}
            client: {program: 'sleep 60; echo out; echo err >&2'}
        """
        plain = self.run_hosts(hosts, "--json")
        files = []
        for _ in range(2):
            logged = self.run_hosts(hosts, "--json", "--logs", self.logs)
            self.assertEqual(logged.stdout, plain.stdout)
            files.append({path.name: path.read_bytes() for path in self.logs.iterdir()})
        self.assertEqual(files[0], files[1])
        self.assertEqual(
            [(int(time), text) for time, text in self.lines_of("db")], [(0, b"one"), (30, b"two")]
        )
        self.assertIn(b"cannot run ./missing", self.lines_of("lost")[0][1])
        shown = self.run_hosts(hosts, "--logs", self.logs)
        self.assertEqual((shown.stdout, shown.stderr.splitlines()[0]), ("out\n", "err"))
        self.assertEqual(
            [(int(time), text) for time, text in self.lines_of("client")],
            [(60, b"out"), (60, b"err")],
        )

    def test_no_byte_is_lost(self) -> None:
        data = bytes(range(256)) * 2000 + b"x" * 200_000
        server = f"--server=cat {self.write('data', data)}; kill -KILL $$"
        for clock in CLOCKS:
            with self.subTest(clock):
                run(RUNNER, clock, "--logs", self.logs, server, "true")
                self.assertEqual(b"\n".join(text for _, text in self.lines_of("host0")), data)

    def test_a_full_disk_fails_the_run(self) -> None:
        self.logs.mkdir(parents=True)
        (self.logs / "host0.log").symlink_to("/dev/full")
        for clock in CLOCKS:
            done = run(RUNNER, clock, "--logs", self.logs, "echo", "hello")
            self.check(done, 1, "hello", "could not write all of", "No space left")

    def test_no_other_file_is_replaced(self) -> None:
        words: list[Word] = [RUNNER, "--logs", self.scratch, "--server=echo new"]
        old = self.write("host0.log", "   1.000000 host0 | old\n")
        users = self.write("host1.log", "1.5 the user's own\n")
        self.check(run(*words, "true"), 2, "host1.log is not the log of an earlier run")
        self.assertEqual(users.read_text(), "1.5 the user's own\n")
        users.unlink()
        self.check(run(*words, "--html", users, "true"), 2, "is also another output")
        users.mkdir()
        self.check(run(*words, "true"), 2, "cannot write")
        self.assertEqual(old.read_text(), "   1.000000 host0 | old\n")
        self.check(run(RUNNER, "--logs", old, "true"), 2, "cannot make the folder")

    def test_a_host_that_starts_again_adds_to_its_log_and_the_page_shows_it(self) -> None:
        hosts = f"""
            db:
              run: echo $WORD >>lives; printf "%s " $(cat lives); sleep 1000
              environment: {{WORD: up}}
              working_dir: $SIMVERBS_SCRATCH/db
            client:
              program: |
                {RUNNER} --inject 'reboot 5s db'; sleep 8
                {RUNNER} --inject 'partition client 1s'; sleep 2
        """
        page = self.scratch / "page.html"
        self.check(self.run_hosts(hosts, "--logs", self.logs, "--html", page), 0)
        lines = [(int(time), text) for time, text in self.lines_of("db")]
        self.assertEqual(lines, [(0, b"up "), (6, b"up up ")])
        bars = re.findall(
            r'y="(\d+)" width="(\d+)[^>]*"([a-z ]+)"><title>(\w+: \w+)', page.read_text()
        )
        expected = [
            ("4", "821", "good band", "db: up"),
            ("4", "410", "bad", "db: reboot"),
            ("28", "821", "good band", "client: up"),
            ("28", "82", "fault", "client: partition"),
        ]
        self.assertEqual(bars, expected)


if __name__ == "__main__":
    main()
