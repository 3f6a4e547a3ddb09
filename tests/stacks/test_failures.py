"""Each failure that an operator meets, made on the real stack, and what rping says of it."""

import stat
from pathlib import Path

from stacks.guest import DEVICE, IPV4, IWARP, SPARE, GuestCase, must
from tools.harness import RPING, finish, run

# Root, but bound by file modes and by the locked-memory limit.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-ipc_lock"]


class Connecting(GuestCase):
    port = 7174

    def test_nothing_listens(self) -> None:
        self.check(
            self.client(),
            3,
            "rejected (connect)",
            "nothing listens",
            "two adapters",
            f"RDMA_CM_EVENT_REJECTED, status {-111 if IWARP else 8}",
            f"device     {DEVICE} port 1",
        )

    def test_the_program_refuses(self) -> None:
        self.serve("-P", "--max-clients=1")
        self.running_client()
        self.check(self.client(), 3, "refused", "status -1" if IWARP else "status 28")

    def test_there_is_no_route(self) -> None:
        self.check(
            self.client(address="198.18.0.1"),
            3,
            "no route",
            "ENETUNREACH",
            "route      none  <-- missing",
        )

    def test_loopback_has_no_device(self) -> None:
        self.check(
            self.client(address="127.0.0.1"),
            3,
            "Loopback",
            "EINVAL" if IWARP else "ENODEV",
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

    def test_the_servers_locked_memory_limit_is_not_taken_for_its_size(self) -> None:
        self.port = 7300
        server = self.start("prlimit", "--memlock=65536", *UNPRIVILEGED, RPING, "-s", "-p7300")
        done = self.client("-S1M", "--wait=60")
        self.check(done, 1, "check:  Only the server's output says why", "locked-memory limit")
        self.check(finish(server), 1, "allows 64 KiB")

    def test_the_device_files_are_not_passed_in(self) -> None:
        hide = 'mount -t tmpfs none /dev/infiniband && exec "$@"'
        for flags in (["-s"], ["--list-devices"], ["-c", "-a", IPV4]):
            done = run(
                "unshare",
                "--mount",
                "--propagation=unchanged",
                "sh",
                "-c",
                hide,
                "-",
                RPING,
                *flags,
            )
            run("umount", "/dev/infiniband")
            self.check(done, 3, "not passed in")
            self.assertNotIn("driver", done.stderr)

    def test_a_veth_in_another_namespace_has_no_device_though_it_has_our_index(self) -> None:
        index = Path("/sys/class/net/lab0/ifindex").read_text().strip()
        must("modprobe", "veth")
        script = (
            f"ip link add ve0 index {index} up type veth peer name ve1 index 99 &&"
            f'ip link set ve1 up && ip address add {SPARE}/24 dev ve0 && exec "$@"'
        )
        inside = ["unshare", "--net", "sh", "-c", script, "-", RPING]
        self.assertNotIn("ve0", run(*inside, "--list-devices").stdout)
        done = run(*inside, "-c", "-a", "203.0.113.2", "--timeout=3")
        self.check(done, 3, "ve0, which has no RDMA device")

    def test_a_client_that_waits_finds_a_late_server(self) -> None:
        client = self.start(*self.client_words("-d", "-C1", "--wait=60"))
        assert client.stderr is not None
        while "REJECTED" not in client.stderr.readline():
            self.assertIsNone(client.poll())
        self.start(RPING, "-s")
        self.check(finish(client), 0)

    def test_devices_are_listed(self) -> None:
        self.check(run(RPING, "--list-devices"), 0, DEVICE, "ACTIVE", "lab0", IPV4)


class SpareInterface(GuestCase):
    port = 7174

    def setUp(self) -> None:
        super().setUp()
        self.add_spare_interface()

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
            self.client("--timeout=3", address="203.0.113.2"), 3, "port 1 of on-spare0 is DOWN"
        )

    def test_the_device_is_removed_in_mid_run(self) -> None:
        self.add_device()
        server = self.serve("-a", SPARE)
        client = self.running_client(address=SPARE)
        removal = self.start("rdma", "link", "delete", "on-spare0")
        ends = [finish(client), finish(server)]
        # The kernel tells one end at a time, and the other may see the first one leave.
        self.check(ends[0], 1)
        self.assertIn("RDMA_CM_EVENT_DEVICE_REMOVAL", ends[0].stderr + ends[1].stderr)
        self.check(finish(removal), 0)

    def test_an_idle_wildcard_server_lets_a_device_be_deleted(self) -> None:
        server = self.serve("-P")
        for clients in (0, 1):
            self.add_device()
            for _ in range(clients):
                self.check(self.client("-C1", "--wait=60", address=SPARE), 0)
            self.check(run("rdma", "link", "delete", "on-spare0"), 0)
            self.assertIsNone(server.poll())
        self.check(self.client("-C1"), 0)
