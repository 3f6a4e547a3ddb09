"""Ours against ours, and against Debian's rping in both roles."""

import itertools
import signal

from stacks.guest import DEVICE, IPV4, IPV6, IWARP, GuestCase
from tools.harness import RPING, finish, run
from tools.stock import STOCK

RUNS = list(itertools.product([23, 64, 1024, 1025, 4096, 65535], [IPV4, IPV6]))


def data_lines(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.startswith("ping data: ")]


class Pings(GuestCase):
    def test_our_client_and_the_stock_client_see_the_same_data_from_our_server(self) -> None:
        server = self.serve("-P", "--json")
        for size, address in RUNS:
            with self.subTest(size=size, address=address):
                ours = self.client("-vV", "-C3", "-S", size, address=address)
                stock = run(STOCK, "-cvV", "-C3", "-S", size, "-a", address, "-p", self.port)
                self.check(ours, 0, "3 pings", "validated", f"{DEVICE} port 1")
                self.check(ours, 0, "iWARP" if IWARP else "RoCE v2, path MTU 1024")
                self.check_stock(stock)
                self.assertEqual(ours.stderr, "")
                self.assertEqual(len(data_lines(ours.stdout)), 3)
                self.assertEqual(data_lines(ours.stdout), data_lines(stock.stdout))
        server.terminate()
        self.assertEqual(self.report(finish(server), 0, "server")["pings"], 6 * len(RUNS))

    def test_our_client_passes_against_the_stock_server(self) -> None:
        for size, address in RUNS:
            with self.subTest(size=size, address=address):
                server = self.serve_stock("-a", address, "-S", size)
                self.check(
                    self.client("-V", "-C3", "-S", size, "--wait=60", address=address), 0, "3 pings"
                )
                self.check_stock(finish(server))

    def test_a_server_without_p_exits_after_one_client(self) -> None:
        server = self.serve("--stats")
        self.check(self.client("-C5"), 0)
        self.check(finish(server), 0, f"1-{DEVICE} 160 10 160 10 320 5 320 5")

    def test_the_two_commands_of_the_readme_pass_over_either_family(self) -> None:
        for address in (IPV4, IPV6):
            server = self.start(RPING, "-s")
            self.check(run(RPING, "-c", "-a", address, "-V", "-C", 100, "--wait=60"), 0)
            self.check(finish(server), 0, "100 pings")

    def test_many_stock_clients_started_together_all_pass(self) -> None:
        # siw in Linux 6.1 cannot map the queues of more than about 50 connections of one process.
        count = 32 if IWARP else 64
        server = self.serve("-P", "--json")
        clients = [
            self.start(STOCK, "-cvV", "-C5", "-a", IPV4, "-p", self.port) for _ in range(count)
        ]
        for client in clients:
            done = finish(client)
            self.check_stock(done)
            self.assertEqual(len(data_lines(done.stdout)), 5)
        server.terminate()
        self.assertEqual(self.report(finish(server), 0, "server")["pings"], 5 * count)


class WhereStockMisleads(GuestCase):
    def test_a_killed_server_is_peer_disconnected(self) -> None:
        server = self.serve_stock("-a", IPV4)
        client = self.running_client("-C1000000", "--wait=60", "--json")
        server.kill()
        report = self.report(finish(client), 1)
        self.assertEqual(report["outcome"], "peer-disconnected")
        self.assertGreater(report["pings"], 0)

    def test_a_frozen_server_is_a_timeout(self) -> None:
        server = self.serve_stock("-a", IPV4)
        client = self.running_client("--timeout=3", "--wait=60", "--json")
        server.send_signal(signal.SIGSTOP)
        self.assertEqual(self.report(finish(client), 1)["outcome"], "timeout")

    def test_a_size_above_the_stock_servers_fails_with_the_cause(self) -> None:
        self.serve_stock("-a", IPV4)
        self.check(self.client("-C3", "-S1000", "--wait=60"), 1, "size may be smaller than 1000")
        self.serve()
        self.check(self.client("-C3", "-S1000"), 0)


class Signals(GuestCase):
    def test_an_endless_run_passes_at_both_ends_when_it_is_stopped(self) -> None:
        server = self.serve()
        client = self.running_client()
        client.send_signal(signal.SIGINT)
        self.check(finish(client), 0, "min/avg/max")
        self.check(finish(server), 0)

    def test_a_frozen_client_does_not_touch_another(self) -> None:
        server = self.serve("-P", "--timeout=3")
        self.running_client().send_signal(signal.SIGSTOP)
        self.check(self.client("-V", "-C100"), 0)
        assert server.stderr is not None
        self.assertRegex(server.stderr.readline(), "connection 1 from .*: timeout")
        server.send_signal(signal.SIGUSR1)
        self.check(self.client("-V", "-C100"), 0)
        server.terminate()
        self.check(finish(server), 1, " listen\n")
