"""Takes the two sides of a comparison in turn, and prints medians, spread and their ratio."""

from collections.abc import Callable, Sequence
from statistics import median

Samples = Sequence[float]


def in_turn(rounds: int, *sides: Callable[[], float]) -> list[Samples]:
    return list(zip(*([side() for side in sides] for _ in range(rounds))))


def figure(samples: Samples, unit: str) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"

    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return f"{number(median(samples))} {unit}{spread}"


def report(name: str, detail: str, target: str, met: bool) -> None:
    print(f"{name}\n    {detail}\n    target {target}: {'met' if met else 'MISSED'}", flush=True)


def at_most(name: str, samples: Samples, unit: str, limit: float) -> None:
    report(name, figure(samples, unit), f"at most {limit:,}", median(samples) <= limit)


def beside(ours: Samples, theirs: Samples, unit: str) -> str:
    ratio = median(ours) / median(theirs)
    return f"{figure(ours, unit)} beside {figure(theirs, unit)}: {ratio:.2f} times"


def at_least_times(name: str, ours: Samples, theirs: Samples, unit: str, factor: float) -> None:
    report(
        name,
        beside(ours, theirs, unit),
        f"at least {factor} times",
        median(ours) >= factor * median(theirs),
    )


def at_most_times(name: str, ours: Samples, theirs: Samples, unit: str, factor: float) -> None:
    report(
        name,
        beside(ours, theirs, unit),
        f"at most {factor} times",
        median(ours) <= factor * median(theirs),
    )
