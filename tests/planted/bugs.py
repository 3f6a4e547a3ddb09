"""Every bug of the search's benchmark, and how simverbs-run starts it and its repaired twin."""

from dataclasses import dataclass

from planted import test_planted, test_races
from tools.harness import BIN, Word

REPORTED = BIN / "planted_reported"
# The cases of reported/ that are one process with two devices.
IN_ONE_PROCESS = (
    "bad-wr",
    "eintr",
    "late-error",
    "tx-leak",
    "odp",
    "max-mr",
    "short-pool",
    "unposted-tasks",
    "error-opcode",
    "late-read",
    "cache-lock",
)
# So are these, which test the search and are no part of the benchmark.
FOLLOW_UPS_IN_ONE_PROCESS = (
    "polled-deadline",
    "timer-deadline",
    "watchdog",
    "slow-poller",
    "lease",
)
# Those that are a client and a server.
WITH_A_SERVER = (
    "stray",
    "reboot",
    "half-open",
    "unplug",
    "unacked-event",
    "stuck-reconnect",
    "early-disconnect",
    "queued-twice",
    "destroyed-qp",
)


@dataclass(frozen=True)
class Bug:
    """Each command is the end of a simverbs-run line. It starts the test, and gives no hint."""

    command: list[Word]
    twin: list[Word]


def reported(name: str, variant: str) -> list[Word]:
    program: list[Word] = ["--", REPORTED, name, variant]
    if name in IN_ONE_PROCESS + FOLLOW_UPS_IN_ONE_PROCESS:
        return ["--devices", 2, *program]
    return ["--server", f"{REPORTED} {name} {variant} serve", *program]


def planted(server: str = "none", client: str = "none") -> list[Word]:
    return ["--check", test_planted.CHECK, *test_planted.pair(server, client)]


REPORTED_BUGS = {
    name: Bug(reported(name, "bug"), reported(name, "fixed"))
    for name in IN_ONE_PROCESS + WITH_A_SERVER
}
PLANTED_BUGS = {
    name: Bug(planted(**{end: name}), planted()) for end, name, _, _ in test_planted.BUGS
}
RACES = {
    f"race-{name}": Bug(test_races.pair(name, "wary"), test_races.pair(name, "repaired", "wary"))
    for name in test_races.RACES
}
BUGS = REPORTED_BUGS | PLANTED_BUGS | RACES
