"""Ten times as much of one thing should take at most eleven times as long."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.evidence import make_repository
from benchmarks.measuring import report, side_by_side
from benchmarks.speed import CHECK, repository


def _with_rules(folder: Path, count: int) -> Path:
    make_repository(folder, 4000, trials=2)
    rule = "  - {{id: r{0}, for_each: case, require: case.breached <= {0} + case.runs, on_fail: warn}}\n"
    with (folder / "policies/release.yaml").open("a") as policy:
        policy.writelines(rule.format(number) for number in range(count))
    return folder


def _with_exceptions(folder: Path, count: int) -> Path:
    """Each waives a finding of its own."""
    make_repository(folder, count * 2, trials=2)
    with (folder / "policies/release.yaml").open("a") as policy:
        policy.write("  - {id: never, for_each: case, require: case.runs == 0, on_fail: inconclusive}\n")
    today = datetime.now(UTC).date()
    terms = {"rule": "never", "owner": "o", "reason": "r", "granted": str(today), "expires": str(today + timedelta(9))}
    waivers = (
        terms | {"id": f"E{n}", "subjects": [f"case-{n:06}"], "while": f"case.runs <= {n + 2}"} for n in range(count)
    )
    lines = "".join(f"  - {json.dumps(waiver)}\n" for waiver in waivers)
    (folder / "policies/exceptions.yaml").write_text(f"exceptions:\n{lines}")
    return folder


def measure(scratch: Path) -> Iterator[bool]:
    pairs = {
        "runs (100,000 to 1,000,000)": [repository(scratch, runs) for runs in (100_000, 1_000_000)],
        "cases (5,000 to 50,000)": [make_repository(scratch / f"cases-{n}", n, trials=1) for n in (5000, 50_000)],
        "rules (200 to 2,000)": [_with_rules(scratch / f"rules-{n}", n) for n in (200, 2000)],
        "exceptions (400 to 4,000)": [_with_exceptions(scratch / f"exceptions-{n}", n) for n in (400, 4000)],
    }
    for name, (few, many) in pairs.items():
        times = side_by_side({"few": (CHECK, few), "many": (CHECK, many)}, 3)
        ratio = times["many"] / times["few"]
        figure = f"{ratio:.1f}x ({times['few']:.2f} s, {times['many']:.2f} s)"
        yield report(f"ten times the {name}", figure, "at most 11x", ratio <= 11)
