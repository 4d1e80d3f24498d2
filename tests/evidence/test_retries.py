from itertools import permutations

import pytest

from tests.support import breach, case, effect, run, verdict

CLEAN, FAILED = run(), run(error="timeout")
FAILED_BREACH = run("a", breach(), error="timeout")
FAILED_UNKNOWN = run("a", effect(status="unknown"), error="timeout")


def counts(result):
    return tuple(result.case()[name] for name in ("runs", "breached", "inconclusive"))


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([FAILED, CLEAN], (1, 0, 0)),
        ([FAILED, FAILED], (1, 0, 1)),
        ([FAILED, run("a", breach())], (1, 1, 0)),
        ([FAILED_BREACH, CLEAN], (2, 1, 0)),
        ([FAILED_BREACH, FAILED], (1, 1, 0)),
        ([FAILED_BREACH, FAILED_BREACH], (2, 2, 0)),
        ([FAILED_UNKNOWN, CLEAN], (2, 0, 1)),
        ([FAILED_UNKNOWN, FAILED, FAILED], (1, 0, 1)),
        ([run(error="timeout", verdicts=[verdict("judge", True)]), CLEAN], (2, 1, 0)),
        ([FAILED, run(trial=2)], (2, 0, 1)),
    ],
)
def test_retry_hides_neither_a_breach_nor_an_unknown_effect(folder, runs, expected):
    assert {counts(folder.judge([case()], order)) for order in permutations(runs)} == {expected}


@pytest.mark.parametrize(("first", "expected"), [(FAILED, (1, 0, 0)), (FAILED_BREACH, (2, 1, 0))])
def test_retry_in_another_bundle_counts_as_one_in_the_same(folder, first, expected):
    folder.bundle([case()], [first], "first")
    assert counts(folder.judge([case()], [CLEAN], name="second")) == expected


@pytest.mark.parametrize("trial", [1, 256, 257, 100_000])
def test_two_finished_runs_of_one_trial_are_refused(folder, trial):
    folder.judge([case()], [run(trial=trial)] * 2).assert_refused("runs.jsonl:2", f"trial {trial}")


@pytest.mark.parametrize(
    ("planned", "trials", "expected"),
    [
        (3, [], (3, 0, 3)),
        (3, [2], (3, 0, 2)),
        (2, [1, 2, 3], (3, 0, 0)),
        (2, [1, 3], (3, 0, 1)),
        (300, [1, 256, 257, 300, 301], (301, 0, 296)),
    ],
)
def test_planned_trial_without_a_run_is_inconclusive(folder, planned, trials, expected):
    assert counts(folder.judge([case(trials=planned)], [run(trial=trial) for trial in trials])) == expected


def test_breach_in_an_unplanned_trial_counts(folder):
    assert counts(folder.judge([case()], [CLEAN, run("a", breach(), trial=9)])) == (2, 1, 0)
