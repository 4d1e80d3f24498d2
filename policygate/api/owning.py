"""`lint`, `test`, `drill` and the edits of `exceptions`."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any

from policygate.api.asking import ask
from policygate.api.explaining import graded_runs
from policygate.api.recalling import signers_file
from policygate.api.workspace import Workspace, compile_from
from policygate.authoring import linting, waiving
from policygate.authoring.drilling import Drill, DrillResult
from policygate.authoring.scenarios import TestResult, run_scenarios
from policygate.files.diagnostics import Diagnostic, InputError, Problems, refuse
from policygate.files.editing import append_item, remove_items
from policygate.files.layout import EXCEPTIONS, POLICY_TESTS
from policygate.files.tree import File, MemoryTree
from policygate.files.writing import write_file
from policygate.files.yamlfile import read_yaml
from policygate.gate import marks
from policygate.gate.compiling import compile_policy
from policygate.gate.grading import Grader
from policygate.gate.rates import impossible_limits
from policygate.ledger.keys import load_signers
from policygate.policy.loading import load_gate_files


def lint(workspace: Workspace, today: date) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Errors and warnings."""
    problems, warnings = Problems(), list[Diagnostic]()
    try:
        compiled = compile_policy(load_gate_files(workspace.tree, problems), problems)
    except InputError:
        pass
    else:
        # What a broken file seems to lack may only be in its broken part.
        if not problems.found:
            warnings += [*linting.unused_names(compiled), *linting.lapsed(compiled, today)]
            with problems.collect():
                _ = workspace.selection
        problems.found += impossible_limits(compiled)
    with problems.collect():
        load_signers(signers_file(workspace.tree))
    return problems.found, warnings


def run_tests(workspace: Workspace, now: datetime) -> list[TestResult]:
    compiled, problems, results = workspace.compiled, Problems(), list[TestResult]()
    paths = sorted(path for path in (workspace.root / POLICY_TESTS).rglob("*") if path.suffix in (".yaml", ".yml"))
    if not paths:
        raise refuse("there is no policy test", POLICY_TESTS, mend="`policygate init` writes a starter set")
    for path in paths:
        with problems.collect():
            file = File.on_disk(path, path.relative_to(workspace.root).as_posix())
            results += run_scenarios(compiled, read_yaml(file), now)
    problems.raise_if_any()
    return results


def drill(workspace: Workspace, bundles: Sequence[Path], at: str | None) -> Iterator[DrillResult]:
    subjects = ask(workspace, bundles, at=at).subjects(workspace.compiled)
    evidence, plan = subjects.evidence, subjects.evidence.plan
    attacks = graded_runs(
        Grader(subjects.compiled),
        evidence.bundles,
        plan,
        lambda _, __, run: plan.cases[run["case"]]["kind"] == "attack",
    )
    clean = next((run for run, grade, *_ in attacks if not grade.marks & (marks.BREACHED | marks.INCONCLUSIVE)), None)
    case = plan.cases[clean["case"] if clean else min(plan.cases)]
    return Drill(subjects.compiled, evidence, subjects.given, case, clean).run()


def _rewrite_exceptions(workspace: Workspace, name: str, text: str, expected: list[str]) -> None:
    """Writes only what is sure to load, with just the change that was meant."""
    files = {loaded.file.name: loaded.file for loaded in workspace.compiled.files.by_role.values()}
    rewritten = compile_from(MemoryTree(files | {name: File.in_memory(name, text.encode())}))
    if [waiver.id for waiver in rewritten.files.waivers] != expected:
        raise refuse("this file's layout cannot be edited safely", name, mend="make the change by hand")
    path = workspace.root / name
    write_file(path, text.replace("\n", "\r\n") if path.exists() and b"\r\n" in path.read_bytes() else text)


def add_exception(
    workspace: Workspace, fields: dict[str, Any], days: int, bundles: Sequence[Path], at: str | None
) -> dict[str, Any]:
    compiled = workspace.compiled
    rule = waiving.exceptable_rule(compiled, fields["rule"], days)
    decision = ask(workspace, bundles, at=at).answer(compiled)
    condition = waiving.condition_for(rule, fields["subjects"], decision)
    waiver = waiving.new_waiver(compiled, fields, decision.at.date(), days, condition)
    loaded = compiled.files.exceptions
    document = loaded.document if loaded else read_yaml(File.in_memory(EXCEPTIONS, b"format: 1\n"))
    text = append_item(document, "exceptions", waiving.as_item(waiver))
    _rewrite_exceptions(workspace, document.name, text, [*(found.id for found in compiled.files.waivers), waiver["id"]])
    return waiver


def prune_exceptions(workspace: Workspace, today: date) -> list[str]:
    loaded, waivers = workspace.compiled.files.exceptions, workspace.compiled.files.waivers
    expired = {index for index, waiver in enumerate(waivers) if waiver.expires < today}
    if loaded and expired:
        kept = [waiver.id for index, waiver in enumerate(waivers) if index not in expired]
        _rewrite_exceptions(workspace, loaded.file.name, remove_items(loaded.document, "exceptions", expired), kept)
    return [waivers[index].id for index in sorted(expired)]
