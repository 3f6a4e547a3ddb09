"""Each failure that an operator meets, made on the real stack, and what rping says of it."""

import stat
from pathlib import Path

from softroce.guest import FAR, IPV4, NEAR, GuestCase, must, need_second_link
from tools.harness import RPING, finish, run

# Root, but bound by file modes and by the locked-memory limit.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-ipc_lock"]
SPARE = "203.0.113.1"


class Connecting(GuestCase):
    port = 7174

    def test_nothing_listens(self) -> None:
        self.check(
            self.client(),
            3,
            "rejected (connect)",
            "nothing listens",
            "two adapters",
            "RDMA_CM_EVENT_REJECTED, status 8",
        )

    def test_the_program_refuses(self) -> None:
        self.serve("-P", "--max-clients=1")
        self.running_client()
        self.check(self.client(), 3, "refused the connection", "status 28")

    def test_there_is_no_route(self) -> None:
        self.check(
            self.client(address="198.18.0.1"),
            3,
            "no route",
            "ENETUNREACH",
            "route      none  <-- missing",
        )

    def test_the_neighbour_does_not_answer(self) -> None:
        need_second_link()
        self.check(
            self.client("--timeout=3", address="198.51.100.77"),
            3,
            "unreachable",
            "does not answer",
            "no answer from 198.51.100.77  <-- missing",
        )

    def test_loopback_has_no_device(self) -> None:
        self.check(
            self.client(address="127.0.0.1"),
            3,
            "Loopback",
            "ENODEV",
            "device     none  <-- missing",
        )

    def test_the_address_is_in_use(self) -> None:
        self.serve("-a", IPV4)
        self.check(run(RPING, "-s", "-a", IPV4, "-p", self.port), 3, "is in use", "EADDRINUSE")

    def test_the_address_is_not_local(self) -> None:
        self.check(run(RPING, "-s", "-a", "192.0.2.99"), 3, "not local", "--list-devices")

    def test_the_device_files_are_not_ours(self) -> None:
        for file in Path("/dev/infiniband").glob("uverbs*"):
            self.addCleanup(file.chmod, stat.S_IMODE(file.stat().st_mode))
            file.chmod(0)
        self.check(run(*UNPRIVILEGED, RPING, "-s"), 3, "/dev/infiniband", "EACCES")

    def test_the_locked_memory_limit_is_too_low(self) -> None:
        self.serve()
        self.check(
            run("prlimit", "--memlock=65536", *UNPRIVILEGED, *self.client_words("-S1M")),
            3,
            "KiB are needed",
            "allows 64 KiB",
            "ulimit -l",
        )

    def test_devices_are_listed(self) -> None:
        self.check(run(RPING, "--list-devices"), 0, "rxe0", "ACTIVE", "1024", IPV4, "lab0")


class SpareInterface(GuestCase):
    port = 7174

    def setUp(self) -> None:
        super().setUp()
        must("ip", "link", "add", "spare0", "up", "type", "dummy")
        self.addCleanup(must, "ip", "link", "delete", "spare0")
        must("ip", "address", "add", f"{SPARE}/24", "dev", "spare0")

    def add_device(self) -> None:
        must("rdma", "link", "add", "rxespare", "type", "rxe", "netdev", "spare0")

    def test_the_interface_has_no_device(self) -> None:
        self.check(
            self.client(address=SPARE),
            3,
            "spare0, which has no RDMA device",
            "interface  spare0",
            "device     none  <-- missing",
        )

    def test_the_port_is_down(self) -> None:
        self.add_device()
        must("ip", "link", "set", "spare0", "down")
        self.check(
            self.client("--timeout=3", address="203.0.113.2"), 3, "port 1 of rxespare is DOWN"
        )

    def test_the_device_is_removed_in_mid_run(self) -> None:
        self.add_device()
        server = self.serve("-a", SPARE)
        client = self.running_client(address=SPARE)
        removal = self.start("rdma", "link", "delete", "rxespare")
        ends = [finish(client), finish(server)]
        # The kernel tells one end at a time, and the other may see the first one leave.
        self.check(ends[0], 1)
        self.assertIn("RDMA_CM_EVENT_DEVICE_REMOVAL", ends[0].stderr + ends[1].stderr)
        self.check(finish(removal), 0)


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
