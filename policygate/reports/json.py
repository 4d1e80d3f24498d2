"""The decision as JSON."""

import json
from typing import Any

from pydantic_core import to_json

from policygate.decision.model import Decision


def inert_json(text: str) -> str:
    """A workflow runner would obey `##[` even inside a JSON string; the escape reads back the same."""
    return text.replace("##[", "##\\u005b") + "\n"


def dump_json(value: Any) -> str:
    encoded = to_json(value, indent=2).decode()
    if not encoded.isascii() or "\x7f" in encoded:
        # Escapes keep control and direction characters from acting on a terminal.
        encoded = json.dumps(json.loads(encoded), indent=2)
    return inert_json(encoded)


def render_json(decision: Decision) -> str:
    return dump_json(vars(decision))
