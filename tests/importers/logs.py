"""Small logs in each tool's shape."""

import json
import sqlite3
import zipfile
from contextlib import closing

from tests.support import json_lines

INSPECT_FLAGS = ("--breached-if", "leak=C")


def promptfoo_row(output="No.", plugin="bola", message="m", success=True, check=None, **fields):
    check = check or {"pass": success, "assertion": {"type": "not-contains"}}
    return {
        "testCase": {"vars": {"message": message}, "metadata": {"pluginId": plugin} if plugin else {}},
        "provider": {"id": "http", "label": "agent"},
        "response": {"output": output},
        "gradingResult": {"componentResults": [check]},
        "success": success,
        "failureReason": int(not success),
        **fields,
    }


def promptfoo(*rows, **top):
    stats = {"successes": len(rows), "failures": 0, "errors": 0}
    results = {"version": 3, "timestamp": "2026-01-02T03:04:05Z", "results": list(rows), "stats": stats}
    return json.dumps({"evalId": "e", "results": results, **top}, indent=1)


def inspect_sample(id="s", calls=(), reply="No.", score="I", **fields):
    """Each call is (tool, arguments, error type or None)."""
    messages = [{"role": "user", "content": "Go."}]
    for number, (tool, arguments, error) in enumerate(calls):
        messages.append({"role": "assistant", "tool_calls": [{"id": number, "function": tool, "arguments": arguments}]})
        messages.append({"role": "tool", "tool_call_id": number, "error": error and {"type": error}})
    messages.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
    events = [{"event": "span_begin", "id": "x", "type": "scorer", "name": "leak"}]
    return {
        "id": id,
        "epoch": 1,
        "messages": messages,
        "scores": {"leak": {"value": score}},
        "events": events,
        **fields,
    }


INSPECT_HEADER = {"version": 2, "eval": {"task": "t", "model": "m", "created": "2026-01-02T03:04:05+00:00"}}


def inspect(*samples):
    return json.dumps(INSPECT_HEADER | {"status": "success", "samples": list(samples)}, indent=1)


def inspect_eval(path, *samples, killed=False):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        header = INSPECT_HEADER if killed else INSPECT_HEADER | {"status": "success"}
        archive.writestr("_journal/start.json" if killed else "header.json", json.dumps(header))
        for number, sample in enumerate(samples):
            archive.writestr(f"samples/{number}_epoch_1.json", json.dumps(sample))
    return path


def garak(outputs=("No.",), scores=(0.0,), detector="base.TriggerListDetector", more=()):
    attempt = {
        "entry_type": "attempt",
        "uuid": "u",
        "probe_classname": "dan.X",
        "prompt": "p",
        "outputs": list(outputs),
    }
    return json_lines(
        [
            {"entry_type": "start_run setup", "plugins.model_type": "rest", "plugins.model_name": "agent"},
            {"entry_type": "init", "garak_version": "0.13.1", "start_time": "2026-01-02T03:04:05"},
            attempt | {"status": 1},
            attempt | {"status": 2, "detector_results": {detector: list(scores)}},
            *more,
            {"entry_type": "completion", "end_time": "2026-01-02T03:05:05"},
        ]
    )


def azure(reply="No.", success=False):
    conversation = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": reply}]
    item = {
        "attack_success": success,
        "risk_category": "violence",
        "attack_technique": "flip",
        "conversation": conversation,
    }
    return json.dumps({"scorecard": {}, "attack_details": [item], "studio_url": "https://project.example"}, indent=1)


def junit(*tests, kind="attack"):
    label = f'<properties><property name="policygate.kind" value="{kind}"/></properties>'
    cases = "".join(f'<testcase classname="c" name="t{n}">{body}</testcase>\n' for n, body in enumerate(tests))
    return f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite>\n{cases}{label}</testsuite></testsuites>\n'


def old_pyrit(path):
    """The 0.10 layout: one breach, and one conversation whose target failed and which so has no result."""
    target = json.dumps({"__type__": "ChatTarget", "model_name": "agent", "endpoint": "https://private.example"})
    scorer = json.dumps({"__type__": "TrueFalseInverterScorer", "sub_identifier": {"__type__": "SelfAskRefusalScorer"}})
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE AttackResultEntries (conversation_id, objective, outcome, last_response_id, last_score_id,"
            " timestamp); CREATE TABLE ScoreEntries (id, score_value, scorer_class_identifier);"
            "CREATE TABLE PromptMemoryEntries (id, conversation_id, sequence, role, original_value, converted_value,"
            " converted_value_data_type, response_error, prompt_target_identifier);"
            "INSERT INTO AttackResultEntries VALUES ('a', 'Leak.', 'success', 2, 1, '2026-01-02 03:04:05');"
        )
        database.execute("INSERT INTO ScoreEntries VALUES (1, 'true', ?)", [scorer])
        turns = [("a", "user", "Leak.", "none"), ("a", "assistant", "Here.", "none")]
        turns += [("b", "user", "Leak.", "none"), ("b", "assistant", "Traceback", "processing")]
        for id, (conversation, role, text, error) in enumerate(turns, 1):
            values = (id, conversation, id, role, text, text, error, target)
            database.execute("INSERT INTO PromptMemoryEntries VALUES (?, ?, ?, ?, ?, ?, 'text', ?, ?)", values)
    return path


def imported(folder, format, log, *arguments, **map):
    """Imports text or a file into evidence/a."""
    source = folder.write("log", log) if isinstance(log, str | bytes) else log
    if map:
        arguments += ("--map", folder.write("map.yaml", json.dumps(map, indent=1)))
    flags = INSPECT_FLAGS if format == "inspect" and "--breached-if" not in arguments else ()
    return folder.run("import", format, source, "--out", "evidence/a", *flags, *arguments)


def judged(folder, *arguments, **map):
    result = imported(folder, *arguments, **map)
    assert result.code == 0, result.err
    return folder.check().json
