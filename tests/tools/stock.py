"""Debian's rping, and how to tell whether it passed."""

from tools.harness import Done

STOCK = "/usr/bin/rping"
# In rdma-core 44 its main thread closes the event channel while another thread may be about to read
# it again. That thread then says this and exits with 255, though every ping is done.
EXIT_RACE = "rdma_get_cm_event: Bad file descriptor"
# What it says on stderr when a connection ends well. State 10 is its DISCONNECTED.
CLOSING_WORDS = {
    "client DISCONNECT EVENT...",
    "server DISCONNECT EVENT...",
    "wait for RDMA_READ_ADV state 10",
}


def stock_passed(done: Done) -> bool:
    """Whether it exited with 0, or had nothing to complain of but the race in its own exit."""
    complaints = set(done.stderr.splitlines()) - CLOSING_WORDS
    return done.returncode == 0 or complaints == {EXIT_RACE}
