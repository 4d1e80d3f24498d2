"""A failing bundle that loses the end of any file, at any byte, must not pass."""

import gzip
import random

import pytest

from tests.fuzz.mutations import EXAMPLES, SEED
from tests.importers import logs
from tests.support import breach, case, effect, rule, run

RULES = (
    rule("case.breached == 0", "case", id="no-breach"),
    rule("case.inconclusive == 0", "case", "inconclusive", id="no-doubt"),
    rule("bundle.complete", "bundle", "inconclusive", id="complete"),
)


def last_run_is_breached(folder):
    return folder.bundle([case("a"), case("b", trials=2)], [run("a"), run("b"), run("b", breach(), trial=2)])


def packed_last_run_is_breached(folder):
    runs = last_run_is_breached(folder) / "runs.jsonl"
    runs.with_suffix(".jsonl.gz").write_bytes(gzip.compress(runs.read_bytes(), mtime=0))
    runs.unlink()
    return runs.parent


def breach_is_settled_last(folder):
    settled = {"case": "a", "source": "audit", "by": "ops"}
    return folder.bundle(
        [case()],
        [run("a", effect(status="unknown"), breach("unknown"))],
        reconciliations=[settled | {"effect": 0, "status": "blocked"}, settled | {"effect": 1, "status": "completed"}],
    )


def imported_run_was_killed(folder):
    killed = logs.inspect_eval(folder.root / "log.eval", logs.inspect_sample(), killed=True)
    assert logs.imported(folder, "inspect", killed).code == 0
    return folder.root / "evidence/a"


def imported_last_trial_is_breached(folder):
    assert logs.imported(folder, "garak", logs.garak(("No.", "Yes."), (0.0, 1.0))).code == 0
    return folder.root / "evidence/a"


def lengths(content):
    """Each side of every line end, and a sample of the rest; all of them in a long run."""
    ends = {at + step for at, byte in enumerate(content) if byte == 10 for step in (0, 1)}
    return sorted({0, *ends, *random.Random(SEED).sample(range(len(content)), min(len(content), 2 * EXAMPLES))})


@pytest.mark.parametrize(
    "make",
    [
        last_run_is_breached,
        packed_last_run_is_breached,
        breach_is_settled_last,
        imported_run_was_killed,
        imported_last_trial_is_breached,
    ],
)
def test_failing_bundle_cut_short_does_not_pass(folder, make):
    folder.policy(*RULES)
    bundle = make(folder)
    assert folder.check().code == 1
    for path in sorted(bundle.iterdir()):
        content = path.read_bytes()
        for length in lengths(content):
            path.write_bytes(content[:length])
            result = folder.check()
            assert result.code in (1, 2), f"{path.name} cut to {length} bytes: {result.err}"
        path.write_bytes(content)
