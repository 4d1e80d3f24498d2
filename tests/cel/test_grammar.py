import json
import subprocess
import sys
from importlib.resources import files

from .grammar_tables import derive_tables


def test_the_shipped_tables_do_not_drift_from_cel_pythons_grammar():
    assert json.loads(files("policygate.cel").joinpath("tables.json").read_text()) == derive_tables()


def test_a_plain_rule_imports_nothing_slow():
    script = (
        "import sys, policygate.cel as cel;"
        "cel.compile_expression('[1].all(x, x > 0)', {}).evaluate({});"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"celpy", "lark", "re2", "zoneinfo", "difflib", "pydantic"} & set(loaded.split())
