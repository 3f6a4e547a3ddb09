"""What only iWARP does."""

from stacks.guest import GuestCase


class Connecting(GuestCase):
    port = 7174

    def test_a_connect_that_blocks_in_tcp_ends_at_the_timeout(self) -> None:
        self.add_spare_interface()
        self.add_device()
        done = self.client("--timeout=2", address="203.0.113.2")
        self.check(done, 3, "timeout (connect)", "no event within 2s", "on-spare0 port 1")
