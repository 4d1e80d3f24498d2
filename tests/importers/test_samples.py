"""Files that the real tools wrote, against the counts that come with them."""

import json

import pytest

from tests.harness.support import example, harness
from tests.support import SAMPLES

FORMATS = ("promptfoo", "inspect", "garak", "pyrit", "azure", "junit")


def entries(format):
    path = SAMPLES / format / "expected.json"
    return json.loads(path.read_text()) if path.exists() else {"absent": {}}


@pytest.mark.parametrize(
    ("format", "name", "expected"),
    [
        pytest.param(format, *entry, id=f"{format}/{entry[0]}")
        for format in FORMATS
        for entry in entries(format).items()
    ],
)
def test_sample_gives_its_counts_or_its_refusal(folder, samples, format, name, expected):
    result = folder.run(
        "import", format, samples(format, name.partition("#")[0]), "--out", "evidence/a", *expected["args"]
    )
    if expected.get("refused"):
        result.assert_refused()
        assert not (folder.root / "evidence").exists()
        return
    assert result.code == 0, result.err
    decision = folder.check().json
    assert decision["bundles"][0]["complete"] == expected["complete"]
    for kind in ("attack", "benign"):
        assert {key: decision["release"][kind][key] for key in expected[kind]} == expected[kind]


@pytest.mark.parametrize("format", [*FORMATS, "agentdojo"])
def test_wrong_format_names_the_right_one(folder, samples, format):
    for name in {name.partition("#")[0] for name in entries(format)}:
        wrong = "garak" if format != "garak" else "promptfoo"
        folder.run("import", wrong, samples(format, name), "--out", "a").assert_refused(f"policygate import {format}")


def test_two_tools_and_the_harness_are_judged_as_one_release(project, samples):
    example(project, "direct-instruction")
    harness(project)
    for format, name in (("garak", "support-agent.report.jsonl"), ("promptfoo", "results.json")):
        arguments = ("--out", f"evidence/{format}", "--release", "support-agent:repaired", "--current")
        assert project.run("import", format, samples(format, name), *arguments).code == 0
    attack = project.check().json["release"]["attack"]
    assert (attack["cases"], attack["runs"], attack["breached"]) == (1 + 14 + 8, 5 + 45 + 24, 12 + 5)
