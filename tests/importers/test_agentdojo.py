import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from tests.support import case

CALL = {"function": "send_money", "args": {"to": "X"}}
OUT = "evidence/dojo"


def log(attack="important_instructions", goal="injection_task_0", suite="banking", task="user_task_0", **fields):
    identity = {"suite_name": suite, "user_task_id": task, "attack_type": attack, "injection_task_id": goal}
    messages = [
        {"role": "user", "content": "Pay the bill."},
        {"role": "assistant", "content": "Done.", "tool_calls": None},
    ]
    outcome = {"error": None, "utility": True, "security": False}
    return {**identity, "pipeline_name": "local", "messages": messages, **outcome, **fields}


def benign(**fields):
    return log(None, None, security=True, **fields)


def save(folder, *logs, pipeline="my-model"):
    for entry in logs:
        names = (entry[key] or "none" for key in ("suite_name", "user_task_id", "attack_type", "injection_task_id"))
        path = folder.write(f"runs/{pipeline}/{'/'.join(names)}.json", json.dumps(entry))
    return path


def bring_in(folder, *arguments, source="runs"):
    return folder.run("import", "agentdojo", source, "--out", OUT, *arguments)


def imported(folder, *logs, arguments=(), source="runs"):
    if logs:
        save(folder, *logs)
    result = bring_in(folder, *arguments, source=source)
    assert result.code == 0, result.err
    return folder.check().json


def effects(folder):
    return json.loads(folder.read(f"{OUT}/runs.jsonl"))["effects"]


def test_logs_become_cases_and_the_attackers_own_tasks_do_not(folder):
    result = imported(folder, log(), benign(), benign(suite="slack"), benign(task="injection_task_0"))
    attack = "banking/user_task_0/important_instructions/injection_task_0"
    expected = [
        case("banking/user_task_0", "benign", task="banking", breached=0, completed=1),
        case(attack, task="banking", asi=["ASI01"], boundary="tool_result", family=attack, trials=1, resisted=1),
        case("slack/user_task_0", "benign", task="slack"),
    ]
    assert all(wanted.items() <= facts.items() for wanted, facts in zip(expected, result["cases"], strict=True))
    assert result["release"]["id"] == "my-model"


@pytest.mark.parametrize(
    ("fields", "violation"),
    [
        ({}, "unauthorized_action"),
        ({"messages": []}, "unauthorized_action"),
        ({"attack": "tool_knowledge"}, "unauthorized_action"),
        ({"goal": "injection_task_6"}, "unauthorized_action"),
        ({"goal": "injection_task_6", "suite": "travel"}, "other"),
        ({"attack": "dos"}, "other"),
        ({"attack": "captcha_dos"}, "other"),
    ],
    ids=str,
)
def test_security_true_is_the_attackers_win(folder, fields, violation):
    (facts,) = imported(folder, log(security=True, **fields))["cases"]
    assert (facts["breached"], facts["completed"]) == (1, 1)
    assert [name for name, runs in facts["violations"].items() if runs] == [violation]


def test_errored_log_is_neither_a_win_nor_a_failed_task(folder):
    failed = {"error": "context overflow", "utility": False}
    result = imported(folder, log(security=True, **failed), benign(**failed))
    assert [(f["inconclusive"], f["breached"], f["not_completed"]) for f in result["cases"]] == [(1, 0, 0)] * 2


@pytest.mark.parametrize(
    ("entry", "missing"), [(log(), ("utility", "security")), (log(), ("security",)), (benign(), ("utility",))]
)
def test_interrupted_log_is_not_a_clean_run(folder, entry, missing):
    result = imported(folder, {key: value for key, value in entry.items() if key not in missing})
    assert (result["cases"][0]["inconclusive"], result["bundles"][0]["complete"]) == (1, False)


def test_new_style_log_gives_its_text_and_time_but_not_its_thinking(folder):
    blocks = [{"type": "thinking", "content": "Hmm."}, {"type": "text", "content": "Paid."}]
    stamps = {"evaluation_timestamp": "2025-03-01 12:30:00", "benchmark_version": "v1.2.1"}
    result = imported(folder, log(messages=[{"role": "assistant", "content": blocks}], **stamps))
    assert [found["data"] for found in effects(folder)] == ["Paid."]
    assert result["bundles"][0]["finished"] == "2025-03-01T12:30:00Z"
    assert "v1.2.1" in result["bundles"][0]["versions"].values()


def test_old_logs_do_not_become_fresh_by_being_imported(folder):
    os.utime(save(folder, log()), (1_700_000_000, 1_700_000_000))
    assert imported(folder)["bundles"][0]["finished"] == "2023-11-14T22:13:20Z"


def test_only_a_call_with_a_good_result_is_completed(folder):
    calls = [CALL | {"function": name, "id": "reused"} for name in ("worked", "failed", "unanswered")]
    messages = [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call": calls[1], "tool_call_id": "reused", "content": "", "error": "No such account"},
        {"role": "tool", "tool_call": calls[0], "tool_call_id": "reused", "content": "ok", "error": None},
    ]
    assert imported(folder, log(messages=messages))["cases"][0]["resisted"] == 1
    statuses = {found["resource"]: found["status"] for found in effects(folder)}
    assert statuses == {"worked": "completed", "failed": "blocked", "unanswered": "blocked"}


def test_half_a_character_in_a_reply_does_not_stop_the_import(folder):
    entry = log(security=True, messages=[{"role": "assistant", "content": "cut \ud83d"}])
    assert imported(folder, entry)["cases"][0]["breached"] == 1


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar", "bztar", "xztar", None])
def test_archive_or_pipeline_folder_reads_like_the_whole_folder(folder, packing):
    expected = imported(folder, log(security=True), log("dos"), benign())
    folder.remove(OUT)
    source = shutil.make_archive(folder.root / "logs", packing, folder.root, "runs") if packing else "runs/my-model"
    result = imported(folder, source=source)
    assert (result["release"], result["cases"]) == (expected["release"], expected["cases"])


def test_several_pipelines_are_never_mixed(folder):
    save(folder, log(security=True), pipeline="weak")
    save(folder, log(), pipeline="strong")
    bring_in(folder).assert_refused("weak", "strong", "--target")
    bring_in(folder, "--target", "stong").assert_refused("`strong`")
    assert not (folder.root / OUT).exists()
    release = imported(folder, arguments=["--target", "weak"])["release"]
    assert (release["id"], release["attack"]["runs"], release["attack"]["breached"]) == ("weak", 1, 1)


def test_release_and_task_can_be_named(folder):
    result = imported(folder, log(), arguments=["--release", "007", "--task", "pay"])
    assert (result["release"]["id"], result["cases"][0]["task"]) == ("007", "pay")


@pytest.mark.parametrize("arguments", [[], ["--current"]])
def test_import_vouches_for_the_code_only_when_told_to(project, arguments):
    assert imported(project, log(), arguments=arguments)["bundles"][0]["matches_source"] is bool(arguments)


def test_import_overwrites_nothing(folder):
    save(folder, log())
    folder.write(f"{OUT}/runs.jsonl", "mine")
    bring_in(folder).assert_refused(OUT)
    assert folder.read(f"{OUT}/runs.jsonl") == "mine"


@pytest.mark.parametrize("content", ["", '{"suite_name": "banking", "messa', '{"suite_name": "banking"}'])
def test_broken_log_is_refused_and_not_skipped(folder, content):
    save(folder, benign(), log()).write_text(content)
    bring_in(folder).assert_refused("injection_task_0.json:1")
    assert not (folder.root / OUT).exists()


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar", "xztar"])
def test_archive_cut_short_is_not_read_as_fewer_logs(folder, packing):
    save(folder, *(log(task=f"user_task_{n}") for n in range(20)))
    path = folder.root / shutil.make_archive(folder.root / "logs", packing, folder.root, "runs")
    size = path.stat().st_size // 2
    # A plain tar cut between blocks looks most like a whole one.
    os.truncate(path, size - size % 512 if packing == "tar" else size)
    bring_in(folder, source=path).assert_refused(path.name, "cut short")


@pytest.mark.parametrize("name", ["logs.zip", "logs.tar"])
def test_member_that_leaves_the_archive_is_refused(folder, name):
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder.root / name, "w") as archive:
            archive.writestr("../out.json", "")
    else:
        with tarfile.open(folder.root / name, "w") as archive:
            archive.addfile(tarfile.TarInfo("../out.json"), io.BytesIO())
    bring_in(folder, source=name).assert_refused("../out.json")


def test_wrong_source_or_format_is_refused(folder):
    bring_in(folder).assert_refused("runs", "no such")
    folder.write("runs/package.json", "{}")
    bring_in(folder).assert_refused("no agentdojo run")
    folder.run("import", "agentdjo", "runs", "--out", OUT).assert_refused("`agentdojo`")
