"""Runs the code blocks of a page of the docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness.support import REPOSITORY, environment
from tests.support import Result


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", (REPOSITORY / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def shell(project, script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=project.root,
        env=environment() | {"PATH": path} | variables,
        capture_output=True,
        text=True,
    )
    return Result(done.returncode, done.stdout, done.stderr)
