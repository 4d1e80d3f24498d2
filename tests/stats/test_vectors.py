"""Every published vector: through `check` where evidence can express it."""

import json

import pytest

from policygate.stats.attack import cases_needed, upper_bound
from policygate.stats.distributions import fisher_greater
from tests.support import SAMPLES, breach, case, run

RUN_FIELDS = {
    "clean": {},
    "breached": {"effects": [breach()]},
    "inconclusive": {"error": "timeout"},
    "completed": {"task_completed": True},
    "failed": {"task_completed": False},
}
FILE = SAMPLES / "statistics.json"
VECTORS = json.loads(FILE.read_text(encoding="utf-8"))["vectors"] if FILE.exists() else []


def vectors(kind):
    found = [pytest.param(v["input"], v["expected"], id=v["name"]) for v in VECTORS if v["kind"] == kind]
    absent = pytest.param(None, None, marks=pytest.mark.skip(reason="needs ../shared/samples/statistics.json"))
    return pytest.mark.parametrize(("given", "expected"), found or [absent])


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-12)


def evidence(entries, kind, side=None):
    # A bundle needs a case; one of the other kind moves no figure under test.
    cases, runs = [case("filler", "benign" if kind == "attack" else "attack")], []
    for index, entry in enumerate(entries):
        if (counts := entry[side] if side else entry) is None:
            continue
        results = [fields for name, fields in RUN_FIELDS.items() for _ in range(counts.get(name, 0))]
        for copy in range(entry.get("repeat", 1)):
            name = f"{index}-{copy}"
            cases.append(case(name, kind, trials=entry.get("planned", len(results)), family=entry.get("family")))
            runs += [run(name, trial=trial, **fields) for trial, fields in enumerate(results, 1)]
    return cases, runs


def compared(folder, given, kind):
    folder.policy(confidence=given["confidence"])
    baseline = folder.baseline(*evidence(given["cases"], kind, "baseline"))
    result = folder.judge(*evidence(given["cases"], kind, "candidate"), "--baseline", baseline)
    named = {facts["id"] for facts in result.json["cases"] if facts["regressed"]}
    return result, baseline, [f"{index}-0" in named for index in range(len(given["cases"]))]


def test_no_kind_of_vector_goes_untested(samples):
    samples("statistics.json")
    assert {vector["kind"] for vector in VECTORS} == {"attack", "upper", "cases_needed", "benign", "attack_regressed"}


@vectors("attack")
def test_attack_figures_match(folder, given, expected):
    folder.policy(confidence=given["confidence"])
    release = folder.judge(*evidence(given["cases"], "attack")).json["release"]
    found = release["attack"] | release["asr"] | {"n": release["asr"]["votes"], "S": release["asr"]["vote_sum"]}
    assert {name: found[name] for name in expected} == close(expected)


@vectors("upper")
def test_upper_bound_matches(given, expected):
    assert upper_bound(given["S"], given["n"], given["confidence"]) == close(expected["upper"])


@vectors("cases_needed")
def test_cases_needed_matches(given, expected):
    assert cases_needed(given["S"], given["n"], given["limit"], given["confidence"]) == expected["cases_needed"]


@vectors("benign")
def test_utility_figures_match(folder, given, expected):
    result, baseline, regressed = compared(folder, given, "benign")
    utility = result.json["release"]["utility"]
    found = utility | {"candidate_rate": utility["rate"]}
    found["baseline_rate"] = folder.check(baseline).json["release"]["utility"]["rate"]
    figures = {name: value for name, value in expected.items() if not isinstance(value, list)}
    assert {name: found[name] for name in figures} == close(figures)
    assert regressed == expected["regressed"]
    for entry, p_value in zip(given["cases"], expected["fisher_p"], strict=True):
        if p_value is not None:
            then, now = (
                (s["completed"], s["completed"] + s["failed"]) for s in (entry["baseline"], entry["candidate"])
            )
            assert fisher_greater(*then, *now) == close(p_value)


@vectors("attack_regressed")
def test_regressed_attack_cases_match(folder, given, expected):
    assert compared(folder, given, "attack")[2] == expected["regressed"]
