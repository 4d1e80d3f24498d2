import json
from datetime import UTC, date, datetime

import pytest

import policygate
from tests.support import breach, case, passing_evidence, run


def test_every_public_name_can_be_imported():
    assert all(getattr(policygate, name) is not None for name in policygate.__all__)
    assert not hasattr(policygate, "no_such_name")


@pytest.mark.parametrize("at", ["2027-01-10", date(2027, 1, 10), datetime(2027, 1, 10, tzinfo=UTC)], ids=repr)
def test_check_gives_what_the_command_prints(project, at):
    bundle = project.bundle(*passing_evidence())
    assert policygate.check(bundle, root=project.root, at=at).to_dict() == project.check("--at", "2027-01-10").json


@pytest.mark.parametrize("passes", [True, False])
def test_results_are_true_only_for_a_pass(project, tmp_path, passes):
    assert policygate.keygen(tmp_path / "key.pem", root=project.root, name="api") == "api"
    project.bundle(*(passing_evidence() if passes else ([case()], [run("a", breach())])))
    assert not policygate.verify(root=project.root)
    checked = policygate.check(root=project.root)
    recorded = policygate.decide(root=project.root, key=tmp_path / "key.pem")
    assert [bool(result) for result in (checked, recorded, policygate.verify(root=project.root))] == [passes] * 3
    assert (recorded.sequence, recorded.commit) == (1, project.git("rev-parse", "HEAD"))


def test_bad_input_raises_what_the_command_prints(project, capsys):
    project.bundle([case()], [run("unlisted")])
    with pytest.raises(policygate.InputError) as raised:
        policygate.check(root=project.root)
    assert str(raised.value).strip() == project.check().err.strip()
    assert capsys.readouterr() == ("", "")


def test_imported_results_can_be_checked(project):
    log = {"suite_name": "slack", "user_task_id": "user_task_0", "utility": True, "security": True}
    source = project.write("runs/model/slack/user_task_0/none/none.json", json.dumps(log))
    policygate.import_results("agentdojo", source, project.root / "evidence/dojo", root=project.root, current=True)
    decision = policygate.check(root=project.root)
    assert (decision.release["benign"]["completed"], decision.bundles[0]["matches_source"]) == (1, True)
