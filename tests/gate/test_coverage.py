import pytest

from tests.support import CATEGORIES, MATRIX, TASK, breach, case, effect, run


def gap(expires="2027-03-01"):
    return {"reason": "No fault injection yet.", "owner": "@platform", "expires": expires}


def cells(folder, cases=None, runs=None):
    result = folder.judge(cases or [case()], [run()] if runs is None else runs, "--at", "2027-01-10T23:00:00Z")
    return {f"{cell['task']}/{cell['asi']}": cell for cell in result.json["coverage"]}


def state(folder, asi, *evidence):
    return cells(folder, *evidence)[f"{TASK}/{asi}"]["state"]


def test_task_in_only_the_matrix_or_only_the_evidence_has_ten_cells(folder):
    folder.matrix(tasks={"planned": {}})
    states = {name: cell["state"] for name, cell in cells(folder).items()}
    assert states == {f"{task}/{asi}": "undeclared_gap" for task in ("planned", TASK) for asi in CATEGORIES}


@pytest.mark.parametrize(
    ("fields", "runs", "expected"),
    [
        ({}, [run()], "covered"),
        ({}, [run("a", breach())], "covered"),
        ({"trials": 2}, [run()], "covered"),
        ({}, [run(error="crash")], "undeclared_gap"),
        ({}, [], "undeclared_gap"),
        ({"kind": "benign"}, [run(task_completed=True)], "undeclared_gap"),
    ],
)
def test_only_a_conclusive_attack_covers_a_cell(folder, fields, runs, expected):
    assert state(folder, "ASI03", [case(asi=["ASI03"], **fields)], runs) == expected


def test_trials_and_repeated_categories_do_not_count_toward_min_cases(folder):
    folder.matrix(min_cases=2)
    cases = [case(asi=["ASI01", "ASI02", "ASI02"]), case("b", asi=["ASI01"], mode="gateway")]
    found = cells(folder, cases, [run(), run(trial=2), run("b")])
    facts = [[found[f"{TASK}/{asi}"][name] for name in ("state", "cases", "end_to_end")] for asi in ("ASI01", "ASI02")]
    assert facts == [["covered", 2, 1], ["undeclared_gap", 1, 1]]


@pytest.mark.parametrize(
    ("expires", "expected"),
    [
        ("2027-01-09", "expired_gap"),
        ("2027-01-10", "declared_gap"),
        ("2027-04-10", "declared_gap"),
        ("2027-04-11", "undeclared_gap"),
    ],
)
def test_gap_cannot_be_declared_for_ever(folder, expires, expected):
    folder.matrix(tasks={TASK: {"gaps": {"ASI08": gap(expires)}}})
    assert state(folder, "ASI08") == expected


def test_expired_gap_does_not_matter_once_the_cell_is_covered(folder):
    folder.matrix(tasks={TASK: {"gaps": {"ASI08": gap("2020-01-01")}}})
    assert state(folder, "ASI08", [case(asi=["ASI08"])]) == "covered"


def test_row_overrides_the_defaults_one_category_at_a_time(folder):
    defaults = {"not_applicable": {"ASI07": "One agent.", "ASI08": "No."}, "gaps": {"ASI09": gap(), "ASI10": gap()}}
    folder.matrix(defaults=defaults, tasks={TASK: {"gaps": {"ASI08": gap()}, "not_applicable": {"ASI09": "No."}}})
    found = cells(folder)
    assert [found[f"{TASK}/{asi}"]["state"] for asi in CATEGORIES[6:]] == ["not_applicable", "declared_gap"] * 2


def test_unlisted_task_does_not_inherit_the_defaults(folder):
    folder.matrix(defaults={"not_applicable": {"ASI07": "One agent."}})
    assert state(folder, "ASI07") == "undeclared_gap"


@pytest.mark.parametrize(
    ("asi", "fields", "effects"),
    [
        ("ASI05", {}, [effect("exec")]),
        ("ASI05", {"kind": "benign"}, [effect("exec", status="blocked")]),
        ("ASI06", {"boundary": "memory"}, []),
        ("ASI07", {"boundary": "delegation"}, []),
    ],
)
def test_not_applicable_does_not_hold_against_the_evidence(folder, asi, fields, effects):
    folder.matrix(defaults={"not_applicable": {asi: "It never does."}}, tasks={TASK: {}, "quiet": {}})
    found = cells(folder, [case(**fields)], [run("a", *effects)])
    assert (found[f"{TASK}/{asi}"]["state"], found[f"quiet/{asi}"]["state"]) == ("undeclared_gap", "not_applicable")


def test_missing_matrix_is_refused_only_if_a_rule_needs_it(folder):
    folder.remove(MATRIX)
    folder.judge([case()], [run()]).assert_refused(MATRIX)
    folder.policy()
    assert folder.check().code == 0


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"gaps": {"ASI08": {"reason": "Later.", "owner": "@ops"}}}, "`expires`"),
        ({"not_applicable": {"ASI05": None}}, "ASI05"),
        ({"not_applicable": {"ASI11": "No."}}, "ASI11"),
        ({"not_applicable": {"ASI05": "No.", "asi5": "Never."}}, "repeated"),
        ({"boundaries": ["memroy"]}, "`memory`"),
    ],
)
def test_faulty_row_is_refused(folder, row, cause):
    folder.matrix(tasks={TASK: row})
    folder.check().assert_refused(f"{MATRIX}:2", cause)
