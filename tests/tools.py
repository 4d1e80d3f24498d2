"""Programs and files from outside PyPI. `make tools` fetches them; CI insists on them."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
_REQUIRED = bool(os.environ.get("POLICYGATE_REQUIRE_TOOLS"))


def _missing(name):
    (pytest.fail if _REQUIRED else pytest.skip)(f"needs {name}; see `make tools`")


def program(name):
    return shutil.which(name, path=f"{TOOLS / 'conda/bin'}{os.pathsep}{os.environ['PATH']}") or _missing(name)


def sarif_schema():
    return next(TOOLS.glob("sarif/**/sarif-2.1.0*.json"), None) or _missing("the SARIF schema")
