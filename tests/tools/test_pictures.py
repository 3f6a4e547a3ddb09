"""--pcap, as tshark and a real stack see it, and --html."""

import shutil
from html.parser import HTMLParser

from tools.frames import read_pcap, shape_of
from tools.harness import ROOT, Case, Word, main, run, sim


class Captures(Case):
    def test_tshark_decodes_every_frame(self) -> None:
        if not shutil.which("tshark"):
            self.skipTest("tshark is not installed")
        seen = ""
        for words in [
            ["-S9001", "--fault=on client packet 4: drop"],
            ["addr6=2001:db8::1,server_inv"],
            ["--fault=on server write 1: bad-key"],
            ["--fault=at 0us: reject server"],
            ["bw,duplex,size=1"],
        ]:
            capture = self.scratch / "run.pcap"
            sim("-C2", "--pcap", capture, *words)
            lines = run(
                "tshark",
                "-r",
                capture,
                "-oip.check_checksum:TRUE",
                "-oudp.check_checksum:TRUE",
                "-Tfields",
                *(
                    f"-e{field}"
                    for field in (
                        "frame.protocols",
                        "_ws.expert.severity",
                        "_ws.malformed",
                        "_ws.col.Info",
                    )
                ),
            ).stdout
            self.assertEqual(len(lines.splitlines()), len(list(read_pcap(capture))))
            for line in lines.splitlines():
                self.assertRegex(line, r"^eth:ethertype:ip(v6)?:udp:infiniband[^\t]*\t\t\t")
            seen += lines
        for name in [
            "ConnectRequest",
            "ConnectReply",
            "ReadyToUse",
            "ConnectReject",
            "DisconnectRequest",
            "Read Response Middle",
            "Write Last",
            "Invalidate",
        ]:
            self.assertIn(name, seen)

    def test_a_ping_has_the_packets_that_it_had_on_soft_roce(self) -> None:
        capture = self.scratch / "run.pcap"
        self.check(sim("-C1", "--sim-mtu=1024", "--pcap", capture), 0)
        real = shape_of(read_pcap(ROOT / "tests/backend_sim/one-ping-softroce.pcap"))
        self.assertEqual([len(stream) for stream in real], [2, 4, 4, 2])
        self.assertEqual(shape_of(read_pcap(capture)), real)


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data: str) -> None:
        self.text += data


class Pages(Case):
    def page(self, *words: Word) -> Page:
        sim("--html", self.scratch / "run.html", *words)
        return Page((self.scratch / "run.html").read_text())

    def test_a_page_needs_nothing_else(self) -> None:
        page = self.page()
        self.assertEqual(page.tags.count("svg"), 2)
        self.assertEqual({"src", "href"} & page.attributes, set())

    def test_a_long_run_is_centred_on_its_failure(self) -> None:
        page = self.page("-C20000", "-V", "--fault=on server write 9000: corrupt")
        self.assertIn("data-mismatch", page.text)
        self.assertIn("on server write 9000: corrupt", page.text)
        self.assertLess(len(page.tags), 3000)

    def test_a_sweep_has_a_curve(self) -> None:
        self.assertIn("polyline", self.page("--sizes=64,1k,8k").tags)

    def test_a_users_text_stays_text(self) -> None:
        page = self.page("--script", self.write("<b>", "expect client says <script>alert(1)"))
        self.assertIn("<script>alert(1)", page.text)
        self.assertEqual({"script", "b"} & set(page.tags), set())


if __name__ == "__main__":
    main()
