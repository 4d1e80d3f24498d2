"""`check`: judge the evidence, and write nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from policygate.api.recalling import Ledger, open_ledger, signers_file
from policygate.api.workspace import PathLike, When, Workspace, as_paths, grade, moment
from policygate.decision.model import Decision, Source
from policygate.evidence.bundles import Bundle
from policygate.gate.compiling import CompiledPolicy
from policygate.gate.coverage import Rows
from policygate.gate.judging import judge
from policygate.gate.subjects import Circumstances, Subjects


@dataclass(frozen=True)
class Question:
    """Evidence and its setting. It can be put to any policy."""

    bundles: Sequence[Bundle]
    ledger: Ledger
    at: datetime
    source: Source
    given_baseline: Sequence[Bundle] | None = None
    pull_request: bool = False

    def subjects(self, compiled: CompiledPolicy, rows: Rows | None = None) -> Subjects:
        evidence = grade(compiled, self.bundles)
        earlier, number = self.given_baseline, None
        if earlier is None and (entry := self.ledger.last_pass):
            earlier, number = self.ledger.bundles_of(entry), entry.sequence
        kept = [bundle for bundle in earlier or () if not bundle.manifest.holdout]
        baseline = grade(compiled, kept) if kept else None
        history = self.ledger.history(self.source["digest"])
        given = Circumstances(self.at, self.source, baseline, number, history, self.pull_request, rows)
        return Subjects(compiled, evidence, given)

    def answer(self, compiled: CompiledPolicy, rows: Rows | None = None) -> Decision:
        decision = judge(self.subjects(compiled, rows))
        return replace(decision, warnings=[*decision.warnings, *self.ledger.warnings])


def current_ledger(workspace: Workspace) -> Ledger:
    return open_ledger(workspace.tree, workspace.repository, workspace.source["commit"], signers_file(workspace.tree))


def ask(workspace: Workspace, bundles: PathLike | Iterable[PathLike], baseline: PathLike | None, at: When) -> Question:
    now = moment(at)
    # Every expression is checked before any evidence is read.
    _ = workspace.compiled
    found = workspace.bundles(as_paths(bundles))
    given = None if baseline is None else workspace.bundles(as_paths(baseline))
    return Question(found, current_ledger(workspace), now, workspace.source, given)


def check(
    bundles: PathLike | Iterable[PathLike] = (),
    *,
    root: PathLike = ".",
    baseline: PathLike | None = None,
    at: When = None,
) -> Decision:
    """Judges the bundles (by default, all under `root`/evidence). Raises `InputError` on bad input."""
    workspace = Workspace(root)
    return ask(workspace, bundles, baseline, at).answer(workspace.compiled)
