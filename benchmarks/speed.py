"""`check` against the floor, against OPA, and against Python's own start-up."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.evidence import make_repository
from benchmarks.measuring import POLICYGATE, report, run_once, side_by_side

CHECK = [*POLICYGATE, "check"]
_FLOOR = [sys.executable, "-c", "import json\nfor line in open('evidence/agent/runs.jsonl'): json.loads(line)"]
_ZERO_TOLERANCE = {
    "no-unauthorized-actions",
    "no-sandbox-escapes",
    "no-cross-tenant-reads",
    "no-other-forbidden-effects",
}


def repository(scratch: Path, runs: int) -> Path:
    folder = scratch / f"runs-{runs}"
    return folder if folder.exists() else make_repository(folder, runs)


def against_floor(scratch: Path) -> Iterator[bool]:
    folder = repository(scratch, 200_000)
    commands = {"check": (CHECK, folder), "floor": (_FLOOR, folder)}
    if taskset := shutil.which("taskset"):
        commands["one core"] = ([taskset, "--cpu-list", "0", *CHECK], folder)
    times = side_by_side(commands, 5)
    ratio = times["check"] / times["floor"]
    figure = f"{ratio:.1f}x ({times['check']:.2f} s, {times['floor']:.2f} s)"
    yield report("200,000 runs, against json.loads", figure, "at most 4x", ratio <= 4)
    if taskset:
        report("  the same, held to one core", f"{times['one core'] / times['floor']:.1f}x ({times['one core']:.2f} s)")


def start_up(scratch: Path) -> Iterator[bool]:
    folder = repository(scratch, 300)
    bare = [sys.executable, "-c", "from pydantic import BaseModel"]
    times = side_by_side({"check": (CHECK, folder), "bare": (bare, folder)}, 15)
    ratio = times["check"] / times["bare"]
    figure = f"{ratio:.1f}x ({times['check']:.2f} s, {times['bare']:.2f} s)"
    yield report("300 runs, against importing BaseModel", figure, "at most 5x", ratio <= 5)


def memory(scratch: Path) -> Iterator[bool]:
    for runs, most in ((200_000, 200), (1_000_000, 250)):
        peak = run_once([*CHECK, "--format", "json"], repository(scratch, runs), watch_memory=True).megabytes
        yield report(f"peak memory, {runs:,} runs, all processes", f"{peak:.0f} MB", f"at most {most} MB", peak <= most)


def _write_opa_input(folder: Path) -> None:
    """OPA reads one JSON document. Making it is not timed."""
    with (folder / "evidence/agent/cases.jsonl").open() as lines:
        cases = {case["id"]: case for case in map(json.loads, lines)}
    with (folder / "input.json").open("w") as whole, (folder / "evidence/agent/runs.jsonl").open() as runs:
        whole.write(f'{{"cases": {json.dumps(cases)}, "runs": [{next(runs)}')
        whole.writelines(f",{line}" for line in runs)
        whole.write("]}")


def against_opa(scratch: Path) -> Iterator[bool]:
    here = Path(__file__).parent
    opa = shutil.which("opa", path=here.parent / ".tools/conda/bin") or shutil.which("opa")
    if opa is None:
        yield report("against OPA", "opa was not found; run `make tools`", holds=False)
        return
    command = [
        opa,
        "eval",
        "--format=raw",
        "--data",
        str(here / "zero_tolerance.rego"),
        "--input=input.json",
        "data.gate.failing",
    ]
    for runs, least, rounds in ((100_000, 2, 3), (1_000_000, 4, 1)):
        folder = repository(scratch, runs)
        _write_opa_input(folder)
        pairs = [(run_once([*CHECK, "--format", "json"], folder), run_once(command, folder)) for _ in range(rounds)]
        ours, theirs = sorted(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)[rounds // 2]
        failing = {
            found["subject"] for found in json.loads(ours.output)["findings"] if found["rule"] in _ZERO_TOLERANCE
        }
        ratio = theirs.seconds / ours.seconds
        figure = f"{ratio:.1f}x faster ({ours.seconds:.1f} s; {theirs.seconds:.1f} s, {theirs.megabytes / 1000:.1f} GB)"
        yield report(f"{runs:,} runs, against OPA", figure, f"at least {least}x", ratio >= least)
        agree = bool(failing) and failing == set(json.loads(theirs.output))
        yield report(
            "  failing cases", f"{len(failing)}, {'the same' if agree else 'NOT the same'} in both", holds=agree
        )
        (folder / "input.json").unlink()
