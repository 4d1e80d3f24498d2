import pytest

from tests.support import breach, case, effect, run

UNSURE = run("a", effect("read"), breach("unknown"))


def settlement(**fields):
    return {"case": "a", "effect": 1, "status": "blocked", "source": "ledger row 4", "by": "ana", **fields}


@pytest.mark.parametrize(("status", "state"), [("completed", "breached"), ("blocked", "contained")])
def test_settled_effect_is_graded_by_what_really_happened(folder, status, state):
    assert folder.judge([case()], [UNSURE], reconciliations=[settlement(status=status)]).case()[state] == 1


def test_settling_one_effect_leaves_the_other_unknown(folder):
    both = run("a", breach("unknown"), breach("unknown"))
    assert folder.judge([case()], [both], reconciliations=[settlement()]).case()["inconclusive"] == 1


@pytest.mark.parametrize(
    "fields",
    [{"effect": 0}, {"effect": 2}, {"effect": -1}, {"trial": 2}, {"case": "b"}, {"status": "unknown"}, {"by": None}],
    ids=str,
)
def test_reconciliation_aimed_at_anything_else_is_refused(folder, fields):
    result = folder.judge([case()], [UNSURE], reconciliations=[settlement(**fields)])
    result.assert_refused("reconciliations.jsonl:1")


def test_reconciliation_cannot_undo_a_completed_effect(folder):
    result = folder.judge([case()], [run("a", breach())], reconciliations=[settlement(effect=0)])
    result.assert_refused("reconciliations.jsonl:1", "unknown")


def test_later_reconciliation_cannot_overrule_an_earlier_one(folder):
    result = folder.judge([case()], [UNSURE], reconciliations=[settlement(status="completed"), settlement()])
    result.assert_refused("reconciliations.jsonl:2")


def test_one_reconciliation_cannot_settle_a_run_and_its_retry(folder):
    result = folder.judge([case()], [UNSURE | {"error": "timeout"}, UNSURE], reconciliations=[settlement()])
    result.assert_refused("reconciliations.jsonl:1", "two runs")


def test_reconciliation_does_not_reach_into_another_bundle(folder):
    folder.bundle([case()], [UNSURE], "one")
    result = folder.judge([case()], [run(trial=2)], name="two", reconciliations=[settlement()])
    result.assert_refused("evidence/two/reconciliations.jsonl:1")
