"""Counting graded runs for each case, with retries and missing trials, in any order."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from policygate.evidence.bundles import Bundle, Plan
from policygate.evidence.models import Run
from policygate.files.diagnostics import InputError, refuse
from policygate.gate import marks
from policygate.gate.compiling import CompiledPolicy
from policygate.gate.grading import Grade, Grader, describe, expect

EXAMPLES = 3
_WORTH_AN_EXAMPLE = (
    marks.BREACHED
    | marks.INCONCLUSIVE
    | marks.NOT_COMPLETED
    | marks.BAD_RECOVERY
    | marks.DISAGREEMENT
    | marks.CLASS_FAILED
    | marks.CLASSES
)
# Trials up to here are bits of one integer; a set holds the rare ones beyond.
_LOW_TRIALS = 256


class Example(NamedTuple):
    mark: int
    file: str
    line: int
    detail: str


class Trials:
    """A set of trial numbers."""

    __slots__ = ("high", "low")

    def __init__(self) -> None:
        self.low = 0
        self.high: set[int] | None = None

    def add(self, trial: int) -> None:
        if trial <= _LOW_TRIALS:
            self.low |= 1 << trial
        elif self.high is None:
            self.high = {trial}
        else:
            self.high.add(trial)

    def __contains__(self, trial: int) -> bool:
        return bool(self.low >> trial & 1) if trial <= _LOW_TRIALS else trial in (self.high or ())

    def count_up_to(self, last: int) -> int:
        low = (self.low & (2 << min(last, _LOW_TRIALS)) - 1).bit_count()
        return low + sum(trial <= last for trial in self.high or ())


class CaseTally:
    __slots__ = ("counts", "errored", "examples", "finished", "has_examples", "missing", "seen")

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}
        self.finished = Trials()
        # For each trial with an error: the marks of the one run that stands for it, or 0 if one counted anyway.
        self.errored: dict[int, tuple[int, tuple[Example, ...]]] | None = None
        self.examples: tuple[Example, ...] = ()
        self.has_examples = 0
        self.seen = 0
        self.missing = 0

    def copy(self) -> "CaseTally":
        return copy.copy(self)

    def count(self, run_marks: int, times: int = 1) -> None:
        self.counts[run_marks] = self.counts.get(run_marks, 0) + times

    def keep(self, examples: Iterable[Example]) -> None:
        for example in examples:
            if not self.has_examples & example.mark:
                self.examples += (example,)
                if sum(kept.mark == example.mark for kept in self.examples) == EXAMPLES:
                    self.has_examples |= example.mark

    def note_error(self, trial: int, run_marks: int, examples: tuple[Example, ...]) -> None:
        if self.errored is None:
            self.errored = {}
        if trial in self.errored:
            earlier, earlier_examples = self.errored[trial]
            # The worst of both, so that their order cannot matter.
            merged = (earlier | run_marks) & ~marks.OBSERVED | earlier & run_marks & marks.OBSERVED
            run_marks, examples = merged if earlier and run_marks else 0, earlier_examples
        self.errored[trial] = (run_marks, examples)

    def close(self, planned: int, place: tuple[str, int]) -> None:
        for trial, (run_marks, examples) in (self.errored or {}).items():
            if run_marks and trial not in self.finished:
                self.count(run_marks)
                self.keep(examples)
            self.finished.add(trial)
        self.errored = None
        self.missing = planned - self.finished.count_up_to(planned)
        if self.missing:
            first = next(trial for trial in range(1, planned + 1) if trial not in self.finished)
            more = f", nor have {self.missing - 1:,} more" if self.missing > 1 else ""
            self.count(marks.INCONCLUSIVE, self.missing)
            self.keep([Example(marks.INCONCLUSIVE, *place, f"trial {first} has no run{more}")])


@dataclass(frozen=True)
class Graded:
    """Evidence after grading: all that judging needs of it."""

    release: str
    bundles: list[Bundle]
    plan: Plan
    tallies: dict[str, CaseTally]


def repeated_trial(case: str, trial: int, file: str, line: int) -> InputError:
    return refuse(
        f"case `{case}` has two runs of trial {trial} that ended without an error",
        file,
        line,
        "number the trials 1, 2, 3..., and check that no shard or bundle is there twice",
    )


class Tally:
    def __init__(self, policy: CompiledPolicy, plan: Plan) -> None:
        self._grader = Grader(policy)
        self._plan = plan
        self.cases = {case_id: CaseTally() for case_id in plan.cases}

    def add(self, bundle: Bundle, runs: Iterable[tuple[int, Run]]) -> None:
        file, case_id = bundle.runs.name, None
        for line, run in runs:
            if run["case"] != case_id:
                case_id = run["case"]
                tally = self.cases[case_id]
                expectation = expect(self._plan.cases[case_id], bundle.manifest.collectors)
            grade = self._grader.grade(run, expectation)
            tally.seen |= grade.marks
            wanted = grade.marks & _WORTH_AN_EXAMPLE & ~tally.has_examples
            if grade.marks & marks.MAY_BE_RETRIED:
                few = len(tally.errored or ()) < 2 * EXAMPLES
                tally.note_error(run["trial"], grade.marks, self._examples(run, grade, wanted * few, file, line))
                continue
            if run["error"] is not None:
                tally.note_error(run["trial"], 0, ())
            elif run["trial"] in tally.finished:
                raise repeated_trial(run["case"], run["trial"], file, line)
            else:
                tally.finished.add(run["trial"])
            tally.count(grade.marks)
            if wanted:
                tally.keep(self._examples(run, grade, wanted, file, line))

    def _examples(self, run: Run, grade: Grade, wanted: int, file: str, line: int) -> tuple[Example, ...]:
        bits = (1 << index for index in range(wanted.bit_length()) if wanted >> index & 1)
        return tuple(Example(bit, file, line, describe(run, grade, bit, self._grader.bits)) for bit in bits)

    def close(self, release: str, bundles: list[Bundle]) -> Graded:
        for case_id, tally in self.cases.items():
            tally.close(self._plan.cases[case_id]["trials"], self._plan.places[case_id])
        return Graded(release, bundles, self._plan, self.cases)
