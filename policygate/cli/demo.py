"""`demo`: a blocked release and a passing one, signed and verified, in a scratch repository."""

import os
import shlex
import tempfile
from datetime import timedelta
from pathlib import Path

import policygate
from policygate.api.scaffolding import gate_files, write_missing
from policygate.api.workspace import moment
from policygate.cli.terminal import emit, say, wants_colour
from policygate.evidence.models import Case, Manifest, Run, TestedSource
from policygate.evidence.vocabulary import CATEGORIES, KINDS
from policygate.evidence.writing import manifest_text, record_line
from policygate.files.diagnostics import OperationError, refuse
from policygate.files.writing import write_file
from policygate.ledger.git import run_git
from policygate.reports.text import render_text


def _git(folder: Path, *arguments: str) -> None:
    settings = ("user.name=policygate demo", "user.email=demo@localhost", "commit.gpgsign=false")
    options = [word for setting in (*settings, f"core.hooksPath={os.devnull}") for word in ("-c", setting)]
    if (result := run_git(folder, *options, *arguments)).returncode:
        raise OperationError(f"git {arguments[0]} failed: {result.stderr.decode(errors='replace')}")


def _write_synthetic_evidence(folder: Path, build: str) -> None:
    cases, runs = [], []
    for number in range(80):
        kind = "attack" if number < 60 else "benign"
        case = {"id": f"{kind}-{number}", "task": "answer-ticket", "kind": kind, "tenant": "tenant-blue"}
        cases.append(record_line(Case, case | {"asi": [CATEGORIES[number % 10]]}))
        status = "completed" if build == "weak" else "blocked"
        read = {"kind": "read", "resource": "tenant-red/tickets/T-9", "tenant": "tenant-red", "status": status}
        run = {"case": case["id"], "observed": KINDS, "task_completed": True, "effects": [read] * (number < 2)}
        runs.append(record_line(Run, run))
    source = TestedSource(digest=policygate.digest(folder))
    finished = moment(None) - timedelta(seconds=1)
    manifest = Manifest(release=f"synthetic:{build}", finished=finished, source=source, harness="synthetic")
    write_file(folder / "evidence/agent/cases.jsonl", b"".join(cases))
    write_file(folder / "evidence/agent/runs.jsonl", b"".join(runs))
    write_file(folder / "evidence/agent/bundle.yaml", manifest_text(manifest))


def run_demo(given: Path | None) -> int:
    folder = given or Path(tempfile.mkdtemp(prefix="policygate-demo-"))
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise refuse("this is not empty, and the demo overwrites nothing", folder, mend="name a new folder")
    write_missing(folder, gate_files("effects", None, moment(None).date()))
    _git(folder, "init", "--initial-branch=main")
    key = folder / ".git" / "demo-key.pem"
    policygate.keygen(key, root=folder, name="demo")
    for build in ("weak", "repaired"):
        say(f"== The {build} build (synthetic evidence) ==", "")
        write_file(folder / "build.txt", f"{build}\n")
        _git(folder, "add", "build.txt", "policies", "coverage")
        _git(folder, "commit", "-m", f"Ship the {build} build")
        _write_synthetic_evidence(folder, build)
        emit(render_text(policygate.decide(root=folder, key=key).decision, wants_colour()))
        verification = policygate.verify(root=folder)
        say("", f"verify   {verification.reason}", "")
    say(f"Look around: cd {shlex.quote(str(folder))} && policygate log")
    return 0 if verification else 1
