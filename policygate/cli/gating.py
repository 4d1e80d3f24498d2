"""`check` and `decide`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from policygate.cli.options import HERE, At, Baseline, Bundles, Root
from policygate.cli.terminal import emit, note, wants_colour
from policygate.reports import ReportFormat, renderer

if TYPE_CHECKING:
    from policygate.decision.model import Decision

Format = Annotated[ReportFormat, Option("--format", case_sensitive=False, help="The kind of report.")]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write the report here, not to standard output.")]


def _report(decision: "Decision", format_name: ReportFormat, output: Path | None) -> int:
    from policygate.files.writing import write_file
    from policygate.reports.text import headline, render_text

    if output is not None:
        write_file(output, renderer(format_name)(decision))
        note(f"{headline(decision)}  (report in {output})")
    else:
        emit(render_text(decision, wants_colour()) if format_name == "text" else renderer(format_name)(decision))
    return 0 if decision else 1


def check(
    bundles: Bundles = None,
    baseline: Baseline = None,
    at: At = None,
    format_name: Format = "text",
    output: Output = None,
    root: Root = HERE,
) -> int:
    """Judge the evidence. Writes nothing but its report."""
    from policygate.api import checking

    return _report(checking.check(bundles or (), root=root, baseline=baseline, at=at), format_name, output)


def decide(
    bundles: Bundles = None,
    baseline: Baseline = None,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The private key.", show_default="$POLICYGATE_SIGNING_KEY")
    ] = None,
    format_name: Format = "text",
    output: Output = None,
    root: Root = HERE,
) -> int:
    """Judge the evidence, sign the decision and commit it, pass or fail."""
    from policygate.api import deciding

    recorded = deciding.decide(bundles or (), root=root, baseline=baseline, key=key)
    try:
        return _report(recorded.decision, format_name, output)
    finally:
        note(f"recorded decision {recorded.sequence} in commit {recorded.commit[:12]}")
