"""`demo`, `init` and `keygen`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from policygate.cli.options import HERE, Root
from policygate.cli.terminal import note, say


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A new or empty folder.", show_default="a scratch folder")
    ] = None,
) -> int:
    """Attack an example agent: its weak build is blocked, and its repaired build passes."""
    from policygate.cli.demo import run_demo

    return run_demo(folder)


def init(
    preset: Annotated[
        Literal["effects", "red-team"], Option(help="red-team is for verdicts that come with no effects.")
    ] = "effects",
    grace: Annotated[
        int | None,
        Option(metavar="DAYS", min=0, max=3650, help="Rules that need a large suite only warn this long."),
    ] = None,
    harness: Annotated[bool, Option("--harness", help="Also write three threat cases and an adapter.")] = False,
    root: Root = HERE,
) -> int:
    """Write a policy, a matrix and the other files of a gated folder. Overwrites nothing."""
    from policygate.api import scaffolding
    from policygate.api.workspace import moment
    from policygate.files.layout import MATRIX
    from policygate.ledger.git import Repository

    contents = scaffolding.gate_files(preset, grace, moment(None).date())
    written = scaffolding.write_missing(root, contents | (scaffolding.harness_files() if harness else {}))
    say(*(f"{'wrote' if is_new else 'kept '}  {path}" for path, is_new in written.items()))
    repository = Repository.around(root)
    if repository and repository.ignores(root / MATRIX):
        note(f"warning: git ignores {MATRIX}; add the line `!/{repository.prefix}coverage/` to the top .gitignore")
    if harness:
        say("next   fill in threat_cases/conftest.py, commit, and run `pytest threat_cases --self-check`")
    else:
        say("next   commit these files, put evidence under evidence/, and run `policygate check`")
    return 0


def keygen(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the private key.")],
    name: Annotated[str | None, Option(help="The signer's name.", show_default="the file's")] = None,
    algorithm: Annotated[Literal["ed25519", "p256"], Option(case_sensitive=False, help="The kind of key.")] = "ed25519",
    root: Root = HERE,
) -> int:
    """Write a private key, and add its public key to policies/signers.yaml."""
    from policygate.api import keygen as api
    from policygate.ledger.git import Repository

    signer = api.keygen(out, root=root, name=name, algorithm=algorithm)
    say(f"wrote  {out}; keep it secret", f"added  {signer} to policies/signers.yaml; commit that file")
    repository = Repository.around(out.parent)
    if repository and not repository.ignores(out):
        note(f"warning: {out} is inside a git repository that does not ignore it; move it before you commit")
    return 0
