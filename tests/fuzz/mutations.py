"""Ways to damage a valid file, by its bytes or by its structure."""

import copy
import json
import os
import re
import sqlite3
from contextlib import closing

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from tests.support import HOSTILE, json_lines

EXAMPLES = int(os.environ.get("POLICYGATE_FUZZ_EXAMPLES", "8"))
SEED = int(os.environ.get("POLICYGATE_FUZZ_SEED", "0"))

_SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'\\,:-[]{}<>&*!|#%?@`09\x7f\x80\xff"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"\xc2\x85", b"\xc2\xa0", b"\xe2\x80\xa8", b"\xff\xff\xff\x7f"),
    *(b"\n---\n", b"\n%YAML 9.9\n", b"<<: ", b"&a ", b"*a ", b"!!str ", b"\\ud800", b"\\U99999999", b"&#0;"),
    *(b"NaN", b"null", b"1e999", b"9" * 5000, b"[" * 300, b'{"a":' * 300),
]
_ODD = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud800", "*", "..", "/", "{", "{a.b}", "\u0663", "\u00b2", "\u0130", "x" * 5000, HOSTILE),
    *("0001-01-01", "9999-12-31T23:59:59-23:59", "1900-01-01", "9000-12-31", "a", "attack", "assistant", "ASI05"),
    *([], {}, [None], [[]], [{}], {"": ""}, ["a", 1], {"a": {"b": []}}),
]
_TOKENS = [
    *[
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ",",
        ".",
        "?",
        ":",
        "!",
        "-",
        "+",
        "*",
        "/",
        "%",
        "==",
        "<",
        ">=",
        "&&",
        "||",
        "in",
        "null",
        "true",
        "0",
        "1u",
        "0.0",
        "1e308",
        "''",
        "b'\\xff'",
        "'",
        "\\",
    ],
    *[
        "case",
        "params",
        "release",
        "change",
        "has",
        "size",
        "int",
        "double",
        "string",
        "timestamp",
        "duration",
        "type",
        "dyn",
        "cases_needed",
    ],
    *("9223372036854775807", ".matches('(a*)*b')", ".all(x, x)", ".map(x, [x, x])", "[-1]", ".labels.k", "\u00e9"),
]


def seeded(test):
    chosen = settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return seed(SEED)(chosen(test))


# Uniform choices: Hypothesis's own favour the start of a file.
chances = st.randoms(use_true_random=True)


def damaged_bytes(content, chance):
    for _ in range(chance.choice((1, 1, 2, 4))):
        at, other = chance.randint(0, len(content)), chance.randint(0, len(content))
        before, after = content[:at], content[at:]
        content = chance.choice(
            (
                before,
                before + after[chance.randint(1, 20) :],
                before + chance.randbytes(1) + after[1:],
                before + chance.choice(_SPLINTERS) + after,
                before + (splinter := chance.choice(_SPLINTERS)) + after[len(splinter) :],
                before + content[other : other + chance.randint(1, 80)] + after,
            )
        )
    return content


def _slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def _reshape(value, chance):
    for _ in range(chance.choice((1, 1, 2, 3))):
        if not (slots := list(_slots(value))):
            break
        (holder, key), (other, other_key) = chance.choice(slots), chance.choice(slots)
        if chance.random() < 0.15:
            del holder[key]
        elif chance.random() < 0.1 and isinstance(holder, dict):
            holder[str(chance.choice(_ODD))] = holder.pop(key)
        else:
            holder[key] = copy.deepcopy(chance.choice((*[chance.choice(_ODD)] * 4, other[other_key], [holder[key]])))
    return value


def has_structure(path):
    return path.endswith((".json", ".jsonl", ".yaml"))


def damaged_structure(path, content, chance):
    if path.endswith(".jsonl"):
        return json_lines(_reshape([json.loads(line) for line in content.splitlines()], chance)).encode()
    value = json.loads(content) if path.endswith(".json") else YAML(typ="safe", pure=True).load(content)
    return json.dumps(_reshape(value, chance), indent=1, default=str).encode()


def damaged_cells(content, chance):
    """SQLite takes a value of any type in any column."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        cells = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        for table, column in chance.sample(database.execute(cells).fetchall(), 2):
            value = chance.choice((json.dumps(chance.choice(_ODD)), chance.choice(_SPLINTERS), None, -1, 1e308))
            database.execute(f"UPDATE {table} SET {column} = ?", [value])
        database.commit()
        return database.serialize()


def damaged_expression(text, chance):
    tokens = re.findall(r"'[^']*'|\w+|[=<>!&|]+|\S", text)
    for _ in range(chance.choice((1, 1, 2))):
        at = chance.randrange(len(tokens))
        tokens[at : at + chance.randint(0, 1)] = [chance.choice(chance.choice((_TOKENS, tokens)))]
    return " ".join(tokens)
