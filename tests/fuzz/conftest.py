import faulthandler
import sys

import pytest

from tests.fuzz import samples
from tests.fuzz.mutations import EXAMPLES


@pytest.fixture(scope="session")
def gated(tmp_path_factory, _isolated):
    return samples.create(tmp_path_factory.mktemp("fuzz") / "repo")


@pytest.fixture(autouse=True)
def _hang_ends_the_run():
    faulthandler.dump_traceback_later(600 + EXAMPLES, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
