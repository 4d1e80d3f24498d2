"""A full disk, a read-only folder, a closed pipe or Ctrl-C: a clear message, and nothing half written."""

import errno
import os
import subprocess
import sys

import pytest

from tests.importers import logs
from tests.support import Result, breach, case, rule, run

resource = pytest.importorskip("resource")

COMMANDS = {
    "import": ("import", "garak", "../garak.jsonl", "--out", "evidence/new"),
    "decide": ("decide", "--key", "../repo.pem"),
    "keygen": ("keygen", "--out", "second.pem"),
    "init": ("init", "--root", "fresh"),
    "output": ("check", "--format", "json", "--output", "report.json"),
}


@pytest.fixture
def failing(project):
    project.policy(rule("case.breached == 0", "case"))
    project.write("report.json", "the earlier report")
    project.write("../garak.jsonl", logs.garak())
    project.commit()
    project.key()
    project.bundle([case()], [run("a", breach())])
    return project


def state(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    contents = {path: path.read_bytes() for path in files if ".git" not in path.parts}
    locks = list((project.root / ".git").rglob("*.lock"))
    return contents, locks, project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")


def started(project, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-B", "-m", "policygate", *arguments]
    done = subprocess.run(command, cwd=project.root, text=True, timeout=120, **options)
    return Result(done.returncode, done.stdout or "", done.stderr or "")


def assert_explained(result, code, words):
    assert result.code == code, result.err
    assert words in result.err
    assert not any(sign in result.err for sign in ("Traceback", "itself failed", "Exception ignored"))


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("command", COMMANDS)
def test_full_disk_leaves_nothing_half_written(failing, command):
    before = state(failing)
    result = started(
        failing, *COMMANDS[command], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150))
    )
    assert_explained(result, 3, "File too large")
    assert state(failing) == before


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [(OSError(errno.EROFS, "Read-only file system"), 3, "Read-only"), (KeyboardInterrupt(), 130, "interrupted")],
    ids=["read-only", "ctrl-c"],
)
def test_fault_at_the_last_step_leaves_nothing_half_written(failing, monkeypatch, command, fault, code, words):
    def fail(*_):
        raise fault

    before = state(failing)
    monkeypatch.setattr(os, "replace", fail)
    assert_explained(failing.run(*COMMANDS[command]), code, words)
    assert state(failing) == before


def test_ctrl_c_between_the_files_of_a_decision_takes_them_all_back(failing, monkeypatch):
    replace = os.replace

    def interrupt_at_the_envelope(source, target):
        if str(target).endswith(".dsse.json"):
            raise KeyboardInterrupt
        replace(source, target)

    before = state(failing)
    monkeypatch.setattr(os, "replace", interrupt_at_the_envelope)
    assert_explained(failing.run(*COMMANDS["decide"]), 130, "interrupted")
    assert state(failing) == before


@pytest.mark.parametrize("arguments", [("check",), ("check", "--output", "/dev/stdout"), COMMANDS["decide"]])
def test_closed_pipe_is_explained_and_is_not_a_pass(failing, closed_pipe, arguments):
    assert_explained(started(failing, *arguments, stdout=closed_pipe), 3, "Broken pipe")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_device_as_output_is_explained(failing):
    assert_explained(started(failing, "check", "--output", "/dev/full"), 3, "No space left")


def test_closed_standard_error_does_not_change_the_exit_code(failing, closed_pipe):
    assert started(failing, *COMMANDS["output"], stderr=closed_pipe).code == 1
    assert started(failing, "check", "nowhere", stderr=closed_pipe).code == 2
