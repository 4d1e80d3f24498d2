"""Views of a Decision. They compute nothing, and text from users stays text in each."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from policygate.decision.model import Decision

ReportFormat = Literal["text", "json", "markdown", "sarif", "junit", "html"]


def renderer(name: ReportFormat) -> Callable[["Decision"], str]:
    render: Callable[[Decision], str] = getattr(import_module(f"{__name__}.{name}"), f"render_{name}")
    return render
