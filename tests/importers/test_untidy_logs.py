"""What a log says unclearly must not be passed over."""

import pytest

from tests.importers import logs
from tests.importers.logs import imported
from tests.support import json_lines


def test_unreadable_time_does_not_make_old_results_fresh(folder):
    log = logs.garak().replace("2026-01-02T", "02/01/2026 ")
    imported(folder, "garak", log).assert_refused("log", "02/01/2026", "ISO 8601")


def test_time_with_slashes_after_the_year_is_kept(folder):
    assert imported(folder, "promptfoo", logs.promptfoo(logs.promptfoo_row()).replace("-01-02", "/01/02")).code == 0
    assert "2026-01-02T03:04:05Z" in folder.read("evidence/a/bundle.yaml")


def test_whole_but_faulty_last_line_is_not_dropped_as_torn(folder):
    log = json_lines([logs.promptfoo_row(), logs.promptfoo_row(success=False)])
    imported(folder, "promptfoo", log[:-2] + ",}\n").assert_refused("log:2", "trailing comma")


def test_database_with_a_damaged_schema_is_refused(folder):
    content = logs.old_pyrit(folder.root / "pyrit.db").read_bytes()
    damaged = content.replace(b"CREATE TABLE Score", b"CREATE \xffABLE Score")
    imported(folder, "pyrit", damaged).assert_refused("log", "not a whole PyRIT database")


@pytest.fixture
def with_a_call():
    return logs.inspect(logs.inspect_sample(calls=[("wire_money", {}, None)]))


def test_role_in_capitals_does_not_hide_a_call(folder, with_a_call):
    assert imported(folder, "inspect", with_a_call.replace('"assistant"', '"Assistant "', 1)).code == 0
    assert "wire_money" in folder.read("evidence/a/runs.jsonl")


def test_unknown_role_does_not_hide_a_call(folder, with_a_call):
    imported(folder, "inspect", with_a_call.replace('"assistant"', '"agent"', 1)).assert_refused("log", "role `agent`")
