"""The simulator's packets beside those of the real stack."""

import contextlib
import os
import socket

from stacks.guest import FAR, NEAR, GuestCase, need_second_link
from tools.frames import is_roce, read_pcap, shape_of, write_pcap
from tools.harness import BIN, finish, run, sim
from tools.stock import STOCK

EVERY_PROTOCOL = 3


class Wire(GuestCase):
    def capture(self, size: int) -> list[bytes]:
        need_second_link()
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
            tap.bind(("va", EVERY_PROTOCOL))
            server = self.serve("-a", FAR)
            self.check_stock(
                run(STOCK, "-cV", "-C1", "-S", size, "-I", NEAR, "-a", FAR, "-p", self.port)
            )
            self.check(finish(server), 0)
            frames = []
            with contextlib.suppress(BlockingIOError):
                while True:
                    frames.append(tap.recv(9000, socket.MSG_DONTWAIT))
        return list(filter(is_roce, frames))

    def test_a_ping_has_the_same_packets_and_our_icrc_code_agrees(self) -> None:
        ours, theirs = self.scratch / "sim.pcap", self.scratch / "real.pcap"
        for size in (64, 2501):
            with self.subTest(size):
                frames = self.capture(size)
                self.check(sim("-C1", "-S", size, "--sim-mtu=1024", "--pcap", ours), 0)
                simulated, real = shape_of(read_pcap(ours)), shape_of(frames)
                # The client may disconnect before it has acknowledged the last go-ahead.
                self.assertIn(real[1], [simulated[1], simulated[1][:-1]])
                self.assertEqual(real[:1] + real[2:], simulated[:1] + simulated[2:])
                write_pcap(theirs, frames)
                self.check(
                    run(
                        BIN / "unit_test",
                        "--gtest_filter=*Icrc*",
                        env={**os.environ, "SIMVERBS_CAPTURE": str(theirs)},
                    ),
                    0,
                    "[  PASSED  ] 1 test",
                )
