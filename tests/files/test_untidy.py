"""Files as people save them read the same as the clean ones."""

import codecs
import gzip

import pytest

from tests.support import EXCEPTIONS, MATRIX, POLICY, breach, case, effect, rule, run, verdict

AT = "2027-01-10"
MANIFEST, CASES, RUNS = (f"evidence/agent/{name}" for name in ("bundle.yaml", "cases.jsonl", "runs.jsonl"))
WAIVER = """\
format: 1
exceptions:
  - id: 007
    rule: no-inconclusive-runs
    subjects: 007
    owner: Zoë
    reason: Flaky.
    ticket:
    granted: "2027-01-04"
    expires: 2027-02-01
"""
SAVED_AS = {
    "UTF-8 mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16 BE with CRLF": lambda text: codecs.BOM_UTF16_BE + text.replace("\n", "\r\n").encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n  \n" + text.replace("}\n", "}\n\n") + "\n\n",
    "no final newline": lambda text: text.rstrip("\n"),
}


def reading(folder):
    result = folder.check("--at", AT).json
    findings = [(finding["rule"], finding["subject"], finding["exception"]) for finding in result["findings"]]
    return findings, [result[name] for name in ("outcome", "release", "cases", "coverage", "exceptions", "bundles")]


@pytest.fixture
def clean(folder):
    folder.write(EXCEPTIONS, WAIVER)
    folder.bundle([case("007"), case("b")], [run("007", error="é"), run("b", breach())], finished=AT)
    return reading(folder)


def test_id_that_looks_like_a_number_keeps_its_zeros(clean):
    assert ("no-inconclusive-runs", "007", "007") in clean[0]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_way_of_saving_changes_nothing(folder, clean, saved_as):
    for path in (POLICY, EXCEPTIONS, MATRIX, MANIFEST, CASES, RUNS):
        folder.write(path, SAVED_AS[saved_as](folder.read(path)))
    assert reading(folder) == clean


def test_yml_and_gz_files_are_not_overlooked(folder, clean):
    for path in (POLICY, EXCEPTIONS, MATRIX, MANIFEST):
        (folder.root / path).rename(folder.root / path.replace(".yaml", ".yml"))
    for path in (CASES, RUNS):
        folder.write(f"{path}.gz", gzip.compress(folder.read(path).encode()))
        folder.remove(path)
    assert reading(folder) == clean


@pytest.mark.parametrize("written", ["007", "1.10", "1e3", "2026-08-17", "no", "0x10", "12:30"])
def test_release_name_is_not_read_as_a_number_or_date(folder, written):
    folder.bundle([case()], [run()])
    folder.edit(MANIFEST, '"r1"', written)
    assert folder.check().json["release"]["id"] == written


def test_null_for_an_optional_field_is_its_default(folder, clean):
    def nulls(names):
        return dict.fromkeys(names.split())

    plan = nulls("version trials asi boundary mode tenant forbidden_effects allowed_effects canaries family labels")
    done = breach() | nulls("tenant outside_sandbox data amount source")
    runs = [run("007", error="é", effects=None), run("b", done, **nulls("trial verdicts error recovery_ok labels"))]
    folder.bundle([case("007", **plan), case("b")], runs, finished=AT, **nulls("complete holdout collectors versions"))
    assert reading(folder) == clean


def test_loose_enums_and_lone_strings_are_understood(folder):
    loose = case(7, "Attack", asi="asi5", boundary="Tool-Result", mode="End to end", forbidden_effects="Write:a/*")
    runs = [run(7, effect("WRITE", "a/b", "Completed"), observed="Write", verdicts=[verdict("Oracle", False)])]
    folder.matrix(tasks={"support": {"boundaries": "tool result", "not_applicable": {"asi 7": "One agent."}}})
    folder.policy(rule("task.untested_boundaries == []", "Task", "Security Failure"))
    result = folder.judge([loose], runs, collectors="write")
    expected = {"kind": "attack", "asi": ["ASI05"], "boundary": "tool_result", "mode": "end_to_end", "breached": 1}
    assert expected.items() <= result.case("7").items()
    assert (result.code, result.json["coverage"][6]["state"]) == (0, "not_applicable")


def test_quoted_false_in_yaml_is_not_true(folder):
    assert folder.judge([case()], [run()], complete="false").json["bundles"][0]["complete"] is False


def test_line_separators_inside_text_do_not_end_a_record(folder):
    folder.bundle([case()], [run("a", breach() | {"data": "SEPARATORS"})])
    folder.edit(RUNS, "SEPARATORS", "\u2028\u2029\x85")
    assert folder.check().case()["breached"] == 1


@pytest.mark.parametrize("data", ["smile \ud83d", "\ude00 and on", "\\ud83d \ud83d\ud83d\ude00"], ids=ascii)
def test_chunk_cut_inside_a_character_is_still_read(folder, data):
    # JavaScript and Python both write the halves as escapes.
    leak = effect("stream", "user", data=f"MARK-\U0001f600 {data}")
    assert folder.judge([case(canaries=["MARK-\U0001f600"])], [run("a", leak)]).case()["breached"] == 1


def test_records_across_read_blocks_are_all_counted(folder):
    folder.policy()
    folder.bundle([case()], [run("a", breach() | {"data": "x" * 997}, trial=n + 1) for n in range(700)])
    folder.write(RUNS, folder.read(RUNS).replace("\n", "\r\n") + "{")
    folder.check().assert_refused(f"{RUNS}:701")
    folder.write(RUNS, folder.read(RUNS)[:-1])
    assert folder.check().case()["breached"] == 700
