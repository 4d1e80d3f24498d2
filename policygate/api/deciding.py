"""`decide`: check, sign, and commit."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from policygate.api.checking import Question, ask
from policygate.api.entries import Inputs, write_entry
from policygate.api.recalling import Ledger, signers_file
from policygate.api.workspace import PathLike, Workspace
from policygate.decision.model import Decision
from policygate.files import limits
from policygate.files.diagnostics import refuse
from policygate.files.display import printable, shorten, some
from policygate.files.layout import EXCEPTIONS, LEDGER, MATRIX, POLICY, SIGNERS, spellings
from policygate.files.text import read_text
from policygate.files.tree import File
from policygate.ledger import keys
from policygate.ledger.chain import entry_path
from policygate.ledger.commit import Committer
from policygate.ledger.git import Repository
from policygate.ledger.source import differing
from policygate.ledger.store import stored_path

KEY_VARIABLE = "POLICYGATE_SIGNING_KEY"


@dataclass(frozen=True)
class Recorded:
    """A decision that was signed and committed. It is true only if it is a pass."""

    decision: Decision
    sequence: int
    commit: str

    def __bool__(self) -> bool:
        return bool(self.decision)


def _signing_key(key: PathLike | None) -> keys.PrivateKey:
    if key is not None and "-----BEGIN" in str(key):
        raise refuse("--key takes a file, not the key itself", mend=f"put the text in {KEY_VARIABLE}")
    if key is not None:
        return keys.load_private_key(read_text(File.on_disk(Path(key)), limits.MIB), str(key))
    if text := os.environ.get(KEY_VARIABLE, "").strip():
        return keys.load_private_key(text, f"${KEY_VARIABLE}")
    mend = f"pass --key FILE or set {KEY_VARIABLE}; `policygate keygen --out FILE` makes a key"
    raise refuse("there is no signing key", mend=mend)


def _require_listed(workspace: Workspace, key: keys.PrivateKey, sequence: int) -> None:
    key_id = keys.key_id(key.public_key())
    signer = next((found for found in keys.load_signers(signers_file(workspace.tree)) if found.key_id == key_id), None)
    if signer is None:
        mend = "sign with a listed key, or list a new one with `policygate keygen`"
        raise refuse(f"the signing key ({key_id[:12]}) is not listed", SIGNERS, mend=mend)
    if not signer.may_sign(sequence):
        message = f"the key `{signer.name}` was retired after decision {signer.retired_after}"
        raise refuse(message, SIGNERS, mend="sign with the key that replaced it")


def _require_committed(workspace: Workspace, repository: Repository) -> None:
    head = workspace.source["commit"]
    committed = repository.blobs_at(head) if head else {}
    changed = differing(workspace.selection.select(workspace.tracked), workspace.selection.select(committed))
    for name in (name for path in (POLICY, EXCEPTIONS, MATRIX) for name in spellings(path)):
        path = repository.prefix + name
        untracked = path not in workspace.tracked and workspace.tree.file(name)
        if untracked or workspace.tracked.get(path) != committed.get(path):
            changed.append(path)
    if changed:
        mend = "commit or undo them: a decision must be about files that others can check out"
        if any(path.endswith(spellings(MATRIX)) for path in changed):
            mend += " (.gitignore may be hiding coverage/)"
        raise refuse(f"there are uncommitted changes to {some(changed)}", changed[0], mend=mend)


def _require_no_baseline_yet(question: Question) -> None:
    if question.given_baseline is not None and (entry := question.ledger.last_pass):
        message = f"decision {entry.sequence} passed, so it is the baseline"
        raise refuse(message, entry.name, mend="leave out --baseline; only `check` may compare with other evidence")


def _left_uncommitted(workspace: Workspace, repository: Repository, ledger: Ledger, inputs: Inputs) -> dict[str, Path]:
    """Ledger files that a killed `decide` wrote but did not commit."""
    committed = repository.blobs_at(ledger.commit, repository.prefix + LEDGER) if ledger.commit else {}
    paths = list(inputs.packed)
    for entry in ledger.entries:
        if repository.prefix + entry_path(entry.sequence) not in committed:
            paths += [entry_path(entry.sequence), entry_path(entry.sequence, ".md")]
            paths += [stored_path(signed["sha256"]) for signed in entry.summary["inputs"] if signed["stored"]]
    root = workspace.root.resolve()
    return {path: root / path for path in paths if repository.prefix + path not in committed and (root / path).exists()}


def _commit_message(decision: Decision, sequence: int) -> str:
    # Brackets could spell a skip-CI marker.
    release = printable(shorten(decision.release["id"], 80)).replace("[", "(").replace("]", ")")
    return f"Record decision {sequence}: {decision.outcome.replace('_', ' ')} for {release}\n"


def decide(
    bundles: PathLike | Iterable[PathLike] = (),
    *,
    root: PathLike = ".",
    baseline: PathLike | None = None,
    key: PathLike | None = None,
) -> Recorded:
    """Judges the bundles, signs the decision and commits it, pass or fail."""
    workspace = Workspace(root)
    compiled = workspace.compiled
    repository = workspace.require_repository("`decide`")
    private_key = _signing_key(key)
    committer = Committer(repository)
    with committer.lock(), committer.explaining("commit the decision"), TemporaryDirectory() as scratch:
        question = ask(workspace, bundles, baseline, None)
        sequence = len(question.ledger.entries) + 1
        _require_listed(workspace, private_key, sequence)
        _require_committed(workspace, repository)
        _require_no_baseline_yet(question)
        inputs = Inputs(compiled.files, question, Path(scratch))
        decision = question.answer(compiled)
        inputs.require_unchanged()
        files = _left_uncommitted(workspace, repository, question.ledger, inputs)
        files |= write_entry(decision, question, inputs, private_key, Path(scratch))
        blobs = committer.store({repository.prefix + path: file for path, file in files.items()})
        commit = committer.make_commit(question.ledger.commit, blobs, _commit_message(decision, sequence))
        committer.advance_head(commit, question.ledger.commit or "", blobs)
    return Recorded(decision, sequence, commit)
