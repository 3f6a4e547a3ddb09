"""The failures that need RoCE's wire, its GIDs or its windows."""

import json
from pathlib import Path
import os

from stacks.guest import FAR, IPV4, NEAR, SPARE, GuestCase, must, need_second_link
from tools.harness import BIN, RPING, run


class BadWire(GuestCase):
    def drop(self, match: str) -> None:
        need_second_link()
        must("modprobe", "--all", "nf_tables", "nft_numgen")
        rules = self.write(
            "rules",
            "table ip wire { chain in { type filter hook prerouting "
            f"priority 0; udp dport 4791 {match} drop; }}; }}",
        )
        must("nft", "--file", rules)
        self.addCleanup(must, "nft", "delete", "table", "ip", "wire")

    def test_a_hop_with_a_small_mtu_is_named_and_measured(self) -> None:
        self.drop("meta length > 700")
        self.serve("-P", "-a", FAR, "--timeout=2")
        self.check(self.client("-I", NEAR, "-C1", "-S2000", address=FAR), 1, "MTU", "--sizes auto")
        self.check(
            self.client("-I", NEAR, "-C1", "--sizes=64,639..641", address=FAR),
            1,
            "smallest size that fails: 641 bytes (640 passes)",
        )

    def test_real_loss_is_recovered_from(self) -> None:
        # Only packets that carry a full payload, so that no CM message is lost.
        self.drop("meta length > 1000 numgen inc mod 25 == 7")
        self.serve("-a", FAR)
        self.check(self.client("-I", NEAR, "-VC5", "-S4096", address=FAR), 0, "5 pings")

    def test_a_run_that_is_shorter_than_the_counters_cache_sees_its_retransmission(self) -> None:
        self.drop(f"ip saddr {NEAR} @th,64,8 == 4 numgen inc mod 1000 == 0")  # SEND_ONLY
        lifespan = Path("/sys/class/infiniband/rxea/ports/1/hw_counters/lifespan")
        self.addCleanup(lifespan.write_text, lifespan.read_text())
        lifespan.write_text("3000")
        self.serve("-a", FAR)
        done = self.client("-I", NEAR, "-C1", "--max-retransmits=0", address=FAR)
        self.check(done, 1, "above --max-retransmits 0")

    def test_loss_that_costs_a_timeout_is_a_warning(self) -> None:
        self.drop(f"ip saddr {NEAR} @th,64,8 == 4 numgen inc mod 25 == 15")  # SEND_ONLY
        self.serve("-P", "-a", FAR)
        self.check(self.client("-I", NEAR, "-C15", address=FAR), 0, "warning", "retransmission")
        report = json.loads(self.client("-I", NEAR, "-C15", "--json", address=FAR).stdout)
        self.assertGreater(report["client"]["stalled_rounds"], 0)
        self.assertIn("completer_retry_err", json.dumps(report["port_counters"]))
        self.assertEqual((report["ok"], len(report["warnings"])), (True, 1))

    def test_a_dropped_type_of_service_is_named(self) -> None:
        self.drop("ip dscp 26")
        self.serve("-P", "-a", FAR)
        done = self.client("-I", NEAR, "-C1", "--tos=106", "--timeout=2", address=FAR)
        self.check(done, 3, "ToS 106 (DSCP 26)", "without --tos")
        self.check(self.client("-I", NEAR, "-C1", "--tos=32", address=FAR), 0, "ToS 32")

    def test_the_neighbour_does_not_answer(self) -> None:
        need_second_link()
        self.check(
            self.client("--timeout=3", "-p7174", address="198.51.100.77"),
            3,
            "unreachable",
            "does not answer",
            "no answer from 198.51.100.77  <-- missing",
        )


class Interfaces(GuestCase):
    port = 7174

    def test_two_on_one_subnet_are_named_until_arp_is_set_right(self) -> None:
        self.add_interface("twin0")
        must("ip", "address", "add", "192.0.2.9/24", "dev", "twin0")
        self.check(self.client(), 3, "lab0 and twin0 are on one subnet", "arp_ignore=1")
        self.check(run(RPING, "--list-devices"), 0, "warning: lab0 and twin0 are on one subnet")
        must("sysctl", "net.ipv4.conf.all.arp_ignore=1")
        self.addCleanup(must, "sysctl", "net.ipv4.conf.all.arp_ignore=0")
        self.assertNotIn("twin0", self.client().stderr)

    def test_a_device_on_a_bonds_standby_is_named(self) -> None:
        must("modprobe", "bonding", "max_bonds=0")
        self.add_interface("bond7", "bond", "mode", "active-backup")
        for member in ("first", "second"):
            self.add_interface(member)
            must("ip", "link", "set", member, "down")
            must("ip", "link", "set", member, "master", "bond7")
        self.add_device("second")
        must("ip", "address", "add", f"{SPARE}/24", "dev", "bond7")
        for done in (self.client(address=SPARE), run(RPING, "-s", "-a", SPARE)):
            self.check(done, 3, "on-second is on second, which is the standby member")


class OtherDrivers(GuestCase):
    def test_irdmas_answers_and_eight_ports_mislead_nothing(self) -> None:
        self.serve()
        quirks = {**os.environ, "LD_PRELOAD": str(BIN / "libdriver_quirks.so")}
        done = run(*self.client_words("-C3", "--mem-mode=reg", "--json"), env=quirks)
        gids = json.loads(run(RPING, "--list-devices", "--json").stdout)["ports"][0]["gids"]
        index = next(gid["index"] for gid in gids if gid["address"] == IPV4)
        path = self.report(done, 0)["path"]
        self.assertEqual((path["gid_index"], path["transport"]), (index, "RoCE v2"))


class Examples(GuestCase):
    def test_examples(self) -> None:
        self.check(run(BIN / "remote_memory", "ibverbs"), 0, "came back intact")
        self.check(run(BIN / "cluster_join", "ibverbs"), 0, "heard from")
        self.check(
            run(BIN / "testing_your_protocol", "--gtest_filter=*RealDevice*"),
            0,
            "[  PASSED  ] 1 test",
        )
