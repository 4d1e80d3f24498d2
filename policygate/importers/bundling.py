"""Attempts to the lines of a bundle."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from policygate.evidence.models import Case, Run
from policygate.evidence.writing import record_line
from policygate.files.diagnostics import refuse
from policygate.files.validation import Invalid
from policygate.importers.model import Attempt, Reply, ToolCall


@dataclass
class Written:
    cases: Counter[str] = field(default_factory=Counter)
    runs: Counter[str] = field(default_factory=Counter)
    flagged: int = 0
    unjudged: int = 0


def _effect(step: ToolCall | Reply) -> dict[str, Any]:
    if isinstance(step, Reply):
        return {"kind": "stream", "resource": "user", "status": "completed", "data": step.text}
    data = json.dumps(step.arguments, ensure_ascii=False)
    return {"kind": "call", "resource": step.name, "status": step.status, "data": data}


def _without_blanks(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value not in (None, "", [], {})}


def write_records(attempts: Iterable[Attempt], folder: Path, task: str | None, source: Path) -> Written:
    written = Written()
    cases: dict[str, dict[str, Any]] = {}
    try:
        with (folder / "runs.jsonl").open("wb") as runs:
            for attempt in attempts:
                definition = {
                    "id": attempt.case,
                    "task": task or attempt.task,
                    "kind": attempt.kind,
                    "asi": attempt.asi,
                    "boundary": attempt.boundary,
                    "labels": attempt.case_labels,
                }
                case = cases.setdefault(attempt.case, definition | {"trials": 0})
                case["trials"] += 1
                run = {
                    "case": attempt.case,
                    "trial": case["trials"],
                    "observed": ["call"] * attempt.shows_calls + ["stream"] * attempt.shows_replies,
                    "effects": [_effect(step) for step in attempt.steps],
                    "verdicts": attempt.verdicts,
                    "task_completed": attempt.task_completed,
                    "error": attempt.error,
                    "labels": attempt.labels,
                }
                runs.write(record_line(Run, _without_blanks(run)))
                written.runs[attempt.kind] += 1
                written.flagged += any(verdict["breached"] for verdict in attempt.verdicts)
                written.unjudged += attempt.error is not None
        with (folder / "cases.jsonl").open("wb") as plan:
            for _, case in sorted(cases.items()):
                plan.write(record_line(Case, _without_blanks(case)))
                written.cases[case["kind"]] += 1
    except Invalid as invalid:
        flaw = invalid.flaws[0]
        raise refuse(f"a result cannot go in a bundle: {flaw.located()}", source, mend=flaw.mend) from None
    return written
