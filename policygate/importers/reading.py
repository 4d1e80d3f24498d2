"""Small helpers for files that other tools wrote, in which any field may be missing or null."""

from typing import Any

from policygate.files.diagnostics import refuse, suggest
from policygate.files.display import some
from policygate.importers.model import Findings, Request


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""


class Targets:
    """A bundle is about one target. With several in the file, `--target` must pick one."""

    def __init__(self, request: Request, found: Findings, noun: str = "target") -> None:
        self._request, self._found, self._noun = request, found, noun
        self._seen: set[str] = set()

    def wants(self, label: str) -> bool:
        self._seen.add(label)
        if self._request.target not in (None, label):
            self._found.left_out[f"runs of another {self._noun}"] += 1
            return False
        self._found.target = label
        return len(self._seen) == 1 or self._request.target is not None

    def require_one(self) -> None:
        wanted, labels = self._request.target, sorted(self._seen)
        if wanted is None and len(labels) > 1:
            message = f"this holds more than one {self._noun}: {some(labels, 20)}"
            raise refuse(message, self._request.source, mend="pick one with --target LABEL")
        if wanted is not None and labels and wanted not in labels:
            message = f"there is no {self._noun} `{wanted}`, only {some(labels, 20)}"
            raise refuse(message, self._request.source, mend=suggest(wanted, labels))
