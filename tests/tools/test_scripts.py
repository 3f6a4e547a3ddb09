"""Fault scripts as people type them, one at a time and in batches."""

from xml.etree import ElementTree

from tools.harness import Case, main, sim, sim_json

SCRIPT = """# A slow packet, and then a short advertisement.
options count=5,size=4096,validate
on client packet 2: delay 40us
on client send 3: resize 12
expect server bogus-size
expect client peer-disconnected
"""


class Scripts(Case):
    def test_every_spelling_gives_the_same_run(self) -> None:
        reference = sim_json("--script", self.write("plain", SCRIPT))
        self.assertTrue(reference["ok"])
        for text in [
            SCRIPT.replace("\n", "\r\n"),
            "\ufeff" + SCRIPT,
            SCRIPT.replace(" ", "\t"),
            SCRIPT.replace("\n", "\n\n"),
            SCRIPT.replace("\n", "  # why\n"),
            SCRIPT.upper(),
            SCRIPT.rstrip(),
            SCRIPT.replace("40us", "40 us"),
            SCRIPT.replace("40us", "40µs"),
            SCRIPT.replace(":", " :"),
        ]:
            with self.subTest(text):
                self.assertEqual(sim_json("--script", self.write("other", text)), reference)
        self.assertEqual(
            sim_json("--script", self.write("wide", SCRIPT.encode("utf-16"))), reference
        )

    def test_a_mistake_gets_its_place_and_the_nearest_word(self) -> None:
        for right, wrong, place in [
            ("resize", "resise", "4:19"),
            ("packet", "pakcet", "3:11"),
            ("validate", "valdate", "2:27"),
            ("expect", "expcet", "5:1"),
            ("bogus-size", "bogus-sise", "5:15"),
        ]:
            path = self.write("typo", SCRIPT.replace(right, wrong))
            self.check(sim("--script", path), 2, f"{path}:{place}: ", f"'{right}'")

    def test_a_script_over_a_limit_is_refused(self) -> None:
        self.check(sim("--script", self.write("long", "#" * (1 << 20) + "\n")), 2, "1 MiB")
        self.check(sim("--script", self.write("many", "at 1us: flush\n" * 10_001)), 2, "10,000")
        self.check(sim("--script", "/dev/zero"), 2, "1 MiB")
        self.check(sim("--script", self.scratch / "absent"), 2, "No such file")

    def test_an_empty_script_gets_a_warning(self) -> None:
        self.check(sim("--script", self.write("empty", "")), 0, "warning", "is empty")

    def test_a_wrong_expectation_or_an_idle_rule_fails_the_run(self) -> None:
        self.check(
            sim("--script", self.write("wrong", "expect client timeout")),
            1,
            "wrong:1: expected client timeout",
        )
        self.check(sim("--fault=on client send 999: corrupt"), 1, "never fired")

    def test_a_folder_gives_a_line_each_and_junit(self) -> None:
        (self.scratch / "all").mkdir()
        self.write("all/good", SCRIPT)
        self.write('all/<bad> & "odd"', "expect client timeout")
        junit = self.scratch / "junit.xml"
        self.check(sim("--script", self.scratch / "all", "--junit", junit), 1, "1 passed, 1 failed")
        cases = {
            case.attrib["name"].rpartition("/")[2]: case.find("failure") is None
            for case in ElementTree.parse(junit).iter("testcase")
        }
        self.assertEqual(cases, {"good": True, '<bad> & "odd"': False})

    def test_an_output_never_overwrites_a_script(self) -> None:
        path = self.write("script", SCRIPT)
        self.check(sim("--script", path, "--junit", path), 2, "also a script")
        self.assertEqual(path.read_text(), SCRIPT)


if __name__ == "__main__":
    main()
