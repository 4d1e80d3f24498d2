"""`import`: another tool's results to a bundle."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from policygate.api.workspace import PathLike, Workspace, moment
from policygate.evidence.models import Manifest, TestedSource
from policygate.evidence.writing import manifest_text
from policygate.files.diagnostics import refuse, suggest
from policygate.files.layout import MANIFEST
from policygate.files.writing import staged
from policygate.importers.bundling import Written, write_records
from policygate.importers.model import Findings, Request

FORMATS = ("agentdojo",)


@dataclass(frozen=True)
class Imported:
    manifest: Manifest
    written: Written
    found: Findings


def _tested_source(root: PathLike) -> TestedSource:
    workspace = Workspace(root)
    workspace.require_repository("--current")
    return TestedSource(digest=workspace.source["digest"] or "", commit=workspace.source["commit"] or "")


def run_import(
    format_name: str,
    request: Request,
    out: Path,
    release: str | None,
    task: str | None,
    current_root: PathLike | None,
) -> Imported:
    if format_name not in FORMATS:
        raise refuse(f"unknown format `{format_name}`", mend=suggest(format_name, FORMATS))
    if not os.path.exists(request.source):
        raise refuse("there is no such file or folder", request.source, mend="check the path")
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise refuse("this exists, and an import overwrites nothing", out, mend="remove it, or choose another --out")
    source = TestedSource() if current_root is None else _tested_source(current_root)
    found = Findings()
    with staged(Path(os.path.realpath(out))) as folder:
        folder.mkdir()
        attempts = import_module(f"policygate.importers.{format_name}").read(request, found)
        written = write_records(attempts, folder, task, request.source)
        if not written.runs:
            raise refuse(f"there is no {format_name} run here", request.source, mend="check the path and the format")
        manifest = Manifest(
            release=(release or "").strip() or found.target.strip() or format_name,
            finished=found.finished or moment(None),
            complete=found.complete,
            source=source,
            harness=f"{format_name} {found.tool_version}".strip(),
            versions=found.versions | ({"target": found.target} if found.target else {}),
            settings=found.settings,
        )
        (folder / MANIFEST).write_text(manifest_text(manifest), encoding="utf-8")
    return Imported(manifest, written, found)


def import_results(
    format: str,
    source: PathLike,
    out: PathLike,
    *,
    root: PathLike = ".",
    release: str | None = None,
    task: str | None = None,
    target: str | None = None,
    current: bool = False,
) -> list[str]:
    """Writes a bundle to `out` from another tool's results, as `policygate import` does. Returns its warnings."""
    request = Request(Path(source), target)
    return run_import(format, request, Path(out), release, task, root if current else None).found.warnings
