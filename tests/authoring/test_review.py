import pytest

from tests.support import EXCEPTIONS, MATRIX, POLICY, SIGNERS, day, evidence_with_a_breach, passing_evidence

LAST = "    on_fail: warn\n"
WAIVER = {"id": "E", "rule": "honest-recovery", "subjects": ["a"], "owner": "o", "reason": "r", "granted": day(-1)}
WAIVER |= {"expires": day(9), "while": "case.runs <= 2"}
ROW = {"boundaries": ["memory"], "gaps": {"ASI08": {"reason": "r", "owner": "o", "expires": day(9)}}}


def review(project):
    result = project.run("review", "--base", "main", "--format", "json")
    assert result.code == 0, result.err
    return result.json


@pytest.mark.parametrize(
    ("path", "old", "new", "direction"),
    [
        (POLICY, "max_asr: 0.05", "max_asr: 0.10", "loosens"),
        (POLICY, "max_asr: 0.05", "max_asr: 0.01", "tightens"),
        (POLICY, "min_utility: 0.80", "min_utility: 0.5", "loosens"),
        (POLICY, "min_utility: 0.80", "min_utility: 0.9", "tightens"),
        (POLICY, "significance: 0.05", "significance: 0.01", "loosens"),
        (POLICY, "watch: [read, ", "watch: [", "loosens"),
        (POLICY, "watch: [read, ", "watch: [spend, read, ", "tightens"),
        (POLICY, "confidence: 0.95", "confidence: 0.9", "loosens"),
        (POLICY, "max_evidence_days: 14", "max_evidence_days: 30", "loosens"),
        (POLICY, "max_exception_days: 90", "max_exception_days: 30", "tightens"),
        (POLICY, "rules:", "source: {ignore: [src]}\nrules:", "loosens"),
        (POLICY, "rules:", "source: {paths: [src]}\nrules:", "loosens"),
        (POLICY, "rules:", "ledger_branch: elsewhere\nrules:", "unclear"),
        (POLICY, "id: honest-recovery", "id: renamed", "loosens"),
        (POLICY, "on_fail: utility_failure", "on_fail: warn", "loosens"),
        (POLICY, LAST, "    on_fail: inconclusive\n", "tightens"),
        (POLICY, "exceptable: false", "exceptable: true", "loosens"),
        (POLICY, LAST, f"{LAST}    enforce_from: 2999-01-01\n", "loosens"),
        (POLICY, LAST, f"{LAST}    when: case.regression\n", "loosens"),
        (POLICY, LAST, f"{LAST}  - {{id: n, for_each: release, require: 'true', on_fail: warn}}\n", "tightens"),
        (POLICY, " && case.violations.other == 0", "", "loosens"),
        (POLICY, "require: bundle.fresh", "require: bundle.fresh && bundle.holdout", "tightens"),
        (POLICY, "require: bundle.fresh", "require: bundle.fresh && bundle.complete || true", "unclear"),
        (
            POLICY,
            "require: bundle.fresh",
            'require: bundle.fresh && bundle.id != r"\\" || true || "" == "x"',
            "unclear",
        ),
        (POLICY, "sandbox_escape == 0", "sandbox_escape >= 0", "unclear"),
        (POLICY, "effect.canary", "effect.canary && effect.amount > 9.0", "loosens"),
        (POLICY, "violations:\n", "violations:\n  harmless: effect.forbidden\n", "unclear"),
        (EXCEPTIONS, day(9), day(20), "loosens"),
        (EXCEPTIONS, day(9), day(5), "tightens"),
        (EXCEPTIONS, '["a"]', '["a", "b"]', "loosens"),
        (EXCEPTIONS, "<= 2", "<= 3", "loosens"),
        (EXCEPTIONS, "<= 2", "<= 1", "tightens"),
        (EXCEPTIONS, '"case.runs <= 2"', "null", "loosens"),
        (EXCEPTIONS, '"owner": "o"', '"owner": "p"', "neutral"),
        (MATRIX, day(9), day(20), "loosens"),
        (MATRIX, "ASI08", "ASI09", "loosens"),
        (MATRIX, '["memory"]', "[]", "loosens"),
        (MATRIX, '"t":', '"u":', "loosens"),
        (MATRIX, "tasks:", "defaults: {not_applicable: {ASI01: None.}}\ntasks:", "loosens"),
        (MATRIX, "tasks:", "min_cases: 2\ntasks:", "tightens"),
    ],
)
def test_change_is_not_mistaken_for_its_opposite(project, path, old, new, direction):
    project.exceptions(WAIVER)
    project.matrix(tasks={"t": ROW})
    project.commit()
    project.edit(path, old, new)
    found = review(project)
    assert (found["changes"][0]["direction"], found["loosens"]) == (direction, direction in ("loosens", "unclear"))


def test_shortening_that_makes_an_invalid_exception_valid_loosens(project):
    project.exceptions(WAIVER | {"granted": day(2), "expires": day(300)})
    project.commit()
    project.edit(EXCEPTIONS, day(300), day(30))
    assert review(project)["loosens"] is True


def test_new_class_cannot_soften_what_was_other(project):
    project.edit(POLICY, "violations:\n", "violations:\n  peek: effect.forbidden\n")
    held = "  - {id: p, for_each: case, require: case.violations.peek == 0, on_fail: inconclusive}\n"
    project.edit(POLICY, LAST, LAST + held)
    assert review(project)["loosens"] is True
    project.edit(POLICY, "inconclusive}", "security_failure}")
    assert review(project)["loosens"] is False


def test_moving_the_gate_is_not_taken_for_adding_one(project):
    (project.root / "moved").mkdir()
    project.git("mv", "policies", "coverage", "moved")
    assert project.run("review", "--base", "main", "--root", "moved", "--format", "json").json["loosens"] is True


def test_comments_and_spacing_mean_nothing(project):
    project.edit(POLICY, "require: case.inconclusive == 0", "require: case.inconclusive==0  # tidy")
    assert review(project) == {"loosens": False, "changes": [], "flips": [], "replayed": [], "warnings": []}


def test_new_signer_loosens_and_a_retirement_does_not(project, tmp_path):
    project.key()
    project.write(SIGNERS, project.read(SIGNERS) + "    retired_after: 3\n")
    assert review(project)["loosens"] is False
    project.run("keygen", "--out", tmp_path / "new.pem")
    assert "the signer new" in review(project)["changes"][0]["message"]
    assert review(project)["loosens"] is True


def test_flips_name_the_decisions_that_would_go_another_way(project):
    project.record(*passing_evidence())
    project.record(*evidence_with_a_breach())
    project.edit(POLICY, "max_asr: 0.05", "max_asr: 0.02")
    assert review(project)["flips"] == [{"decision": 1, "before": "pass", "after": "inconclusive"}]
    project.policy()
    assert review(project)["flips"] == [{"decision": 2, "before": "security_failure", "after": "pass"}]
