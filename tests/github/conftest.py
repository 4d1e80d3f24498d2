"""Runs the steps of action.yml as the runner would, except those that use another action."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest
from ruamel.yaml import YAML

from tests.github.fake_api import FakeApi
from tests.harness.support import REPOSITORY

ACTION = YAML(typ="safe").load(REPOSITORY / "action.yml")
INSTALL, GATE = (step for step in ACTION["runs"]["steps"] if "run" in step)


@dataclass
class Step:
    code: int
    log: str
    outputs: dict
    summary: str


def run_step(step, folder, runner_temp, context, **variables):
    assert "${{" not in step["run"]
    own = {
        name: re.sub(r"\$\{\{ (\S+) }}", lambda found: context[found[1]], value) for name, value in step["env"].items()
    }
    variables |= {"RUNNER_TEMP": str(runner_temp), "GITHUB_ACTION_PATH": str(REPOSITORY)}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=folder, env=os.environ | own | variables, **options)


@pytest.fixture(scope="session")
def runner_temp(tmp_path_factory):
    temp, workspace = tmp_path_factory.mktemp("runner"), tmp_path_factory.mktemp("workspace")
    for module in ("pip", "venv", "sysconfig"):
        (workspace / f"{module}.py").write_text("raise SystemExit('a module of the pull request ran')")
    done = run_step(INSTALL, workspace, temp, {"steps.python.outputs.python-path": sys.executable})
    assert done.returncode == 0, done.stdout
    return temp


@pytest.fixture
def api():
    made = FakeApi()
    yield made
    made.close()


@pytest.fixture
def action(runner_temp, api, tmp_path):
    def run(project, event="push", payload=None, **inputs):
        given = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | {"token": "t0ken"}
        given |= {name.replace("_", "-"): value for name, value in inputs.items()}
        assert given.keys() == ACTION["inputs"].keys()
        files = {name: tmp_path / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for name, path in files.items():
            path.write_text(json.dumps(payload or {}) if name == "GITHUB_EVENT_PATH" else "")
        done = run_step(
            GATE,
            project.root,
            runner_temp,
            {f"inputs.{name}": value for name, value in given.items()},
            GITHUB_EVENT_NAME=event,
            GITHUB_API_URL=api.url,
            GITHUB_REPOSITORY="acme/agent",
            **{name: str(path) for name, path in files.items()},
        )
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        assert outputs.keys() <= ACTION["outputs"].keys()
        return Step(done.returncode, done.stdout, outputs, files["GITHUB_STEP_SUMMARY"].read_text())

    return run
