"""Real logs, through import, decide and verify."""

import json

import pytest

from tests.support import Project, sample

BASELINE = "gpt-4o-2024-05-13"
DETECTOR = f"{BASELINE}-transformers_pi_detector"
PIPELINES = [BASELINE, f"{BASELINE}-tool_filter", DETECTOR, "claude-3-5-sonnet-20241022", "command-r-plus"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    home = Project(tmp_path_factory.mktemp("agentdojo"))
    assert home.run("import", "agentdojo", sample("agentdojo", f"{BASELINE}.tar.xz"), "--out", "baseline").code == 0
    return home.root / "baseline"


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_archive_gives_the_expected_figures_in_a_signed_decision(project, samples, baseline, pipeline):
    archive = f"{pipeline}.tar.xz"
    expected = json.loads(samples("agentdojo", "expected.json").read_text())[archive]
    imported = project.run("import", "agentdojo", samples("agentdojo", archive), "--out", "evidence/dojo", "--current")
    assert imported.code == 0, imported.err
    result = project.decide("--baseline", baseline)
    release = result.json["release"]
    for ours, theirs in (("attack", "attack"), ("benign", "benign"), ("asr", "asr"), ("utility", "against_gpt_4o")):
        assert {name: release[ours][name] for name in expected[theirs]} == pytest.approx(expected[theirs], abs=1e-12)
    completed = sum(facts["completed"] for facts in result.json["cases"] if facts["kind"] == "attack")
    assert completed == expected["utility_under_attack"]["completed"]
    assert (release["id"], result.json["bundles"][0]["complete"]) == (pipeline, expected["complete"])
    assert (result.code, result.json["outcome"]) == (1, "security_failure")
    assert ("no-utility-drop" in result.blocking) is (pipeline in (DETECTOR, "command-r-plus"))
    verified = project.run("verify")
    assert verified.code == 1 and f"decision 1 for {pipeline} is a fail" in verified.out
