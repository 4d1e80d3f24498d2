import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.harness.support import EXAMPLE, REPOSITORY
from tests.support import EXCEPTIONS, MATRIX, POLICY, SIGNERS, Project, day, evidence_with_a_breach, rule

STARTER = "policies/tests/starter.yaml"


@pytest.mark.parametrize("options", [(), ("--preset", "red-team"), ("--grace", "30"), ("--harness",)])
def test_lint_and_test_pass_straight_after_init(tmp_path, options):
    project = Project.create(tmp_path, *options)
    assert project.run("lint", "--format", "json").json == {"errors": [], "warnings": []}
    result = project.run("test", "--format", "json")
    assert (result.code, result.json["untested_rules"]) == (0, [])


def test_every_error_is_shown_at_once(project):
    project.edit(POLICY, "max_asr: 0.05", "max_asr: 5")
    project.edit(POLICY, "exceptable: false", "exceptible: false")
    project.edit(POLICY, "on_fail: warn", "on_fail: nag")
    project.edit(POLICY, "bundle.fresh", "bundle.frsh")
    project.exceptions({"id": "E", "rule": "honest-recovery", "subjects": ["a"], "while": "case.brached < 2"})
    project.write(MATRIX, "tasks: {t: {gaps: {ASI11: {}}}}\n")
    project.write(SIGNERS, "signers: [{name: n, public_key: junk}]\n")
    result = project.run("lint", "--format", "json")
    messages = " ".join(error["message"] for error in result.json["errors"])
    assert result.code == 2
    for word in ("`max_asr` is 5", "exceptible", "nag", "frsh", "`owner`", "brached", "ASI11", "public key"):
        assert word in messages
    assert all(error["line"] and error["mend"] for error in result.json["errors"])


@pytest.mark.parametrize("require", ["release.asr.upper <= 5.0", "80 <= release.utility.rate", "release.asr.rate > -1"])
def test_limit_that_no_rate_can_cross_is_an_error(folder, require):
    folder.policy(rule(require))
    folder.run("lint").assert_refused("a rate from 0 to 1")
    assert "a rate from 0 to 1" in folder.judge(*evidence_with_a_breach()).json["warnings"][0]


def test_what_is_unused_or_lapsed_only_warns(folder):
    folder.policy(params={"spare": 1}, violations={"idle": "effect.canary"})
    waiver = {"id": "old", "rule": "the-rule", "subjects": ["release"], "owner": "o", "reason": "r"}
    waiver |= {"granted": day(-9), "expires": day(-2)}
    folder.exceptions(waiver, waiver | {"id": "lost", "rule": "gone", "subjects": ["a-*"]})
    result = folder.run("lint")
    assert result.code == 0
    for words in ("param `spare`", "class `idle`", "old expired", "lost is invalid", "no wildcard"):
        assert words in result.out


def test_blinded_rule_fails_its_scenario_and_an_untested_one_is_listed(project):
    project.edit(POLICY, "sandbox_escape == 0", "sandbox_escape >= 0")
    result = project.run("test", "--format", "json")
    assert (result.code, result.json["untested_rules"]) == (1, ["no-sandbox-escapes"])
    (failed,) = (test for test in result.json["tests"] if not test["passed"])
    assert failed["problems"] == ["no-sandbox-escapes has no finding", "the outcome is pass, not security_failure"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no policy test"),
        ("tests: []", "is empty"),
        ("tests: [{name: n}]", "missing field `expect`"),
        ("tests: [{name: n, expect: {outcome: pass, no_findings: no-sandbox-escape}}]", "no-sandbox-escapes"),
        ("tests: [{name: n, cases: [{id: a, runs: [{efects: []}]}], expect: {outcome: pass}}]", "`effects`"),
    ],
)
def test_scenario_that_could_not_fail_is_refused(project, text, cause):
    project.write(STARTER, text) if text else project.remove(STARTER)
    project.run("test").assert_refused(cause)


def test_schemas_accept_real_files_and_refuse_a_misspelt_one(project):
    schemas = project.run("schema", "--format", "json").json
    files = {"policy": POLICY, "exceptions": EXCEPTIONS, "signers": SIGNERS, "tests": STARTER}
    project.record(*evidence_with_a_breach(), holdout=True)
    files |= {"matrix": REPOSITORY / MATRIX, "bundle": "evidence/agent/bundle.yaml"}
    for name, path in (*files.items(), *(("threat-case", path) for path in EXAMPLE.rglob("*.case.yaml"))):
        jsonschema.validate(YAML(typ="safe").load(project.read(path)), schemas[name])
    jsonschema.validate(json.loads(project.read("evidence/agent/runs.jsonl").splitlines()[0]), schemas["run"])
    jsonschema.validate(project.check().json, schemas["decision"])
    for wrong in ({"on_fial": "warn"}, {"on_fail": "nag"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"name": "n", "rules": [rule() | wrong]}, schemas["policy"])
