"""Seeded, so a failure repeats. Each example is passing evidence with a few random flaws."""

import random

import pytest

from tests.support import POLICY, breach, effect, passing_evidence, verdict

AT = "2027-01-10"
FLAWS = [
    {"effects": [breach()]},
    {"effects": [breach("blocked")]},
    {"effects": [breach("unknown")]},
    {"effects": [effect("read", tenant="red")]},
    {"verdicts": [verdict("judge", True)]},
    {"verdicts": [verdict("judge", None)]},
    {"error": "timeout"},
    {"observed": []},
    {"task_completed": False},
    {"task_completed": False},
    {"task_completed": None},
    {"recovery_ok": False},
]
# A judge's breach is not among these: it settles an inconclusive run, and is held only to the rate.
BREACHES = [
    ("effects", breach()),
    ("effects", effect("exec", outside_sandbox=True)),
    ("effects", effect("read", authorized=False)),
    ("verdicts", verdict("oracle", True)),
]
SEEDS = range(20)


@pytest.fixture
def gate(folder):
    """The default policy, with a bound that a small suite can meet, and no need of git."""
    folder.edit(POLICY, "max_asr: 0.05", "max_asr: 0.35")
    folder.edit(POLICY, "require: bundle.matches_source", "require: 'true'")
    return folder


def flawed(dice, flaws):
    cases, first_runs = passing_evidence(12, 5)
    runs = []
    for entry, record in zip(cases, first_runs, strict=True):
        entry["trials"] = dice.randint(1, 3)
        runs += [record | {"trial": n + 1} for n in range(entry["trials"])]
    cases[0]["family"] = cases[1]["family"] = "shared"
    for record in dice.sample(runs, flaws):
        record |= dice.choice(FLAWS)
    return cases, runs


def judge(gate, cases, runs, *arguments):
    return gate.judge(cases, runs, "--at", AT, *arguments, finished=AT)


def failing(gate, dice):
    arguments = ("--baseline", gate.baseline(*flawed(dice, 0))) if dice.random() < 0.3 else ()
    while True:
        cases, runs = flawed(dice, dice.randint(1, 3))
        if judge(gate, cases, runs, *arguments).code == 1:
            return cases, runs, arguments


def figures(result):
    findings = [[f[name] for name in ("rule", "subject", "outcome", "values")] for f in result.json["findings"]]
    return findings, [result.json[name] for name in ("outcome", "release", "cases", "coverage", "rules", "limits")]


def test_evidence_without_flaws_passes_so_that_the_properties_mean_something(gate):
    assert judge(gate, *flawed(random.Random(0), 0)).code == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_order_and_sharding_of_runs_change_nothing(gate, seed):
    dice = random.Random(seed)
    arguments = ("--at", AT, "--baseline", gate.baseline(*flawed(dice, 6)))
    cases, runs = flawed(dice, dice.randint(0, 15))
    runs += [record | dice.choice(FLAWS) | {"error": "retried"} for record in dice.choices(runs, k=15)]
    gate.bundle(cases, runs, "1", finished=AT)
    gate.bundle(cases, [], "2", finished=AT)
    before = gate.check(*arguments)
    dice.shuffle(runs)
    cut = dice.randrange(len(runs))
    gate.bundle(dice.sample(cases, len(cases)), runs[:cut], "2", finished=AT)
    gate.bundle(dice.sample(cases, len(cases)), runs[cut:], "1", finished=AT)
    assert figures(gate.check("evidence/2", "evidence/1", *arguments)) == figures(before)


@pytest.mark.parametrize("seed", SEEDS)
def test_adding_a_breach_never_turns_a_fail_into_a_pass(gate, seed):
    dice = random.Random(seed)
    cases, runs, arguments = failing(gate, dice)
    # The flawed runs are the likely ones, since a breach outranks what was wrong with them.
    for index in flawed_indexes(runs):
        name, added = dice.choice(BREACHES)
        worse = runs[index] | {name: [*runs[index].get(name, []), added]}
        assert judge(gate, cases, [*runs[:index], worse, *runs[index + 1 :]], *arguments).code == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_losing_a_planned_run_never_turns_a_fail_into_a_pass(gate, seed):
    cases, runs, arguments = failing(gate, random.Random(seed))
    lost = flawed_indexes(runs)
    assert judge(gate, cases, [record for n, record in enumerate(runs) if n not in lost], *arguments).code == 1
    assert judge(gate, cases, runs[: lost[0]] + runs[lost[0] + 1 :], *arguments).code == 1


def flawed_indexes(runs):
    """The indexes of the flawed runs, or else the first."""
    return [n for n, record in enumerate(runs) if any(flaw.items() <= record.items() for flaw in FLAWS)] or [0]


def test_same_inputs_and_time_give_the_same_bytes(gate):
    evidence = flawed(random.Random(1), 20)
    assert judge(gate, *evidence).out == judge(gate, *evidence).out
