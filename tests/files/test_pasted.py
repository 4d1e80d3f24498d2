"""Files that came through a chat, a web page or the wrong export. The message must name that cause."""

import json

import pytest

from tests.importers import logs
from tests.support import POLICY, case, day, rule, run

RUNS = "evidence/agent/runs.jsonl"


@pytest.fixture
def folder(folder):
    folder.policy()
    folder.bundle([case()], [run()])
    return folder


@pytest.mark.parametrize("path", [POLICY, RUNS])
def test_code_fence_is_named(folder, path):
    folder.write(path, f"```\n{folder.read(path)}```\n")
    folder.check().assert_refused(f"{path}:1", "code fence")


def test_code_fence_around_a_log_is_named(folder):
    logs.imported(folder, "azure", f"```json\n{logs.azure()}\n```\n").assert_refused("log:1", "code fence")


def test_no_break_space_after_a_key_is_named_on_its_own_line(folder):
    folder.edit(POLICY, "format: 1", "format:\xa01")
    folder.check().assert_refused(f"{POLICY}:1:8", "no-break space")


def test_one_stray_character_does_not_blame_a_sound_exception(folder):
    folder.policy(rule("case.breached == 0", "case."))
    waiver = {"id": "x", "rule": "the-rule", "subjects": "a", "owner": "o", "reason": "r", "while": "case.runs > 0"}
    folder.exceptions(waiver | {"granted": day(), "expires": day(1)})
    result = folder.check()
    result.assert_refused("did you mean `case`")
    assert "exceptions.yaml" not in result.err


def test_json_array_is_not_called_cut_short(folder):
    folder.write(RUNS, json.dumps([run()], indent=1))
    folder.check().assert_refused(f"{RUNS}:1", "JSON array")
