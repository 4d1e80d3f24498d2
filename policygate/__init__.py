"""A release gate for AI agents that use tools.

The public API is what this module and `policygate.harness` export. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from policygate.version import __version__

if TYPE_CHECKING:
    from policygate.api.checking import check
    from policygate.api.deciding import Recorded, decide
    from policygate.api.importing import import_results
    from policygate.api.keygen import keygen
    from policygate.api.verifying import Verification, verify
    from policygate.api.workspace import digest
    from policygate.decision.model import Decision
    from policygate.files.diagnostics import InputError, OperationError

__all__ = [
    "Decision",
    "InputError",
    "OperationError",
    "Recorded",
    "Verification",
    "__version__",
    "check",
    "decide",
    "digest",
    "import_results",
    "keygen",
    "verify",
]

# Loaded on first use: pytest imports this package in every project that has it installed.
_HOMES = {
    "Decision": "decision.model",
    "InputError": "files.diagnostics",
    "OperationError": "files.diagnostics",
    "Recorded": "api.deciding",
    "Verification": "api.verifying",
    "check": "api.checking",
    "decide": "api.deciding",
    "digest": "api.workspace",
    "import_results": "api.importing",
    "keygen": "api.keygen",
    "verify": "api.verifying",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'policygate' has no attribute {name!r}")
    return getattr(import_module(f"policygate.{_HOMES[name]}"), name)
