import pytest

from tests.support import EXCEPTIONS, TASK, breach, case, rule, run

NO_BREACH = rule("case.breached == 0", "case")


def waiver(**fields):
    dates = {"granted": "2027-01-04", "expires": "2027-02-01"}
    return {"id": "EX-1", "rule": "the-rule", "subjects": ["a"], "owner": "@sec", "reason": "Soon.", **dates, **fields}


def judged(folder, *waivers, at="2027-01-10", rules=(NO_BREACH,), finished="2027-01-09", **policy):
    folder.policy(*rules, **policy)
    folder.exceptions(*waivers)
    runs = [run("a", breach(), trial=1), run("a", breach(), trial=2)]
    return folder.judge([case()], runs, "--at", at, finished=finished)


@pytest.mark.parametrize("at", ["2027-01-04", "2027-02-01T23:59:59Z", "2027-02-02T01:00:00+02:00"])
def test_exception_waives_through_its_first_and_last_day(folder, at):
    result = judged(folder, waiver(), at=at)
    assert (result.code, result.json["rules"][0]["status"]) == (0, "excepted")
    assert result.json["findings"][0]["exception"] == "EX-1"
    expected = {"id": "EX-1", "state": "active", "used": True, "owner": "@sec", "expires": "2027-02-01"}
    assert expected.items() <= result.json["exceptions"][0].items()


@pytest.mark.parametrize(
    ("at", "fields", "state"),
    [
        ("2027-01-03T23:59:59Z", {}, "pending"),
        ("2027-02-02", {}, "expired"),
        ("2027-02-01T23:00:00-02:00", {}, "expired"),
        ("2027-01-10", {"expires": "2027-04-05"}, "invalid"),
        ("2027-01-10", {"granted": "2027-01-11", "expires": "2027-01-09"}, "invalid"),
    ],
)
def test_exception_that_is_not_active_waives_nothing_and_says_why(folder, at, fields, state):
    result = judged(folder, waiver(**fields), at=at)
    assert (result.code, result.json["exceptions"][0]["state"], result.json["exceptions"][0]["used"]) == (
        1,
        state,
        False,
    )
    assert "EX-1" in result.json["findings"][0]["message"] and state in result.json["findings"][0]["message"]


def test_policy_can_shorten_how_long_an_exception_may_last(folder):
    assert judged(folder, waiver(), max_exception_days=7).json["exceptions"][0]["state"] == "invalid"


def test_rule_that_is_not_exceptable_cannot_be_waived(folder):
    result = judged(folder, waiver(), rules=[NO_BREACH | {"exceptable": False}])
    assert (result.code, result.json["exceptions"][0]["state"]) == (1, "invalid")
    assert "not exceptable" in result.json["findings"][0]["message"]


@pytest.mark.parametrize("name", ["no-unauthorized-actions", "no-sandbox-escapes", "no-cross-tenant-reads"])
def test_default_policy_allows_no_exception_to_zero_tolerance(folder, name):
    folder.exceptions(waiver(rule=name))
    assert folder.judge([case()], [run()], "--at", "2027-01-10").json["exceptions"][0]["state"] == "invalid"


def test_exception_for_an_unknown_rule_is_invalid_and_named(folder):
    result = judged(folder, waiver(rule="the-rul"))
    assert (result.code, result.json["exceptions"][0]["state"]) == (1, "invalid")
    assert any("the-rul" in warning for warning in result.json["warnings"])


@pytest.mark.parametrize("subject", ["*", "A", "b", "release"])
def test_exception_covers_only_the_exact_subject(folder, subject):
    result = judged(folder, waiver(subjects=[subject]))
    assert (result.code, result.json["exceptions"][0]["used"]) == (1, False)


def test_exception_covers_only_its_own_rule(folder):
    assert judged(folder, waiver(), rules=[NO_BREACH, NO_BREACH | {"id": "second"}]).blocking == {"second"}


@pytest.mark.parametrize(
    ("condition", "code"), [("case.breached <= 2", 0), ("case.breached <= 1", 1), ('case.labels.tier == "low"', 1)]
)
def test_waiver_cannot_grow_past_its_condition(folder, condition, code):
    assert judged(folder, waiver(**{"while": condition})).code == code


def test_expired_exception_does_not_shadow_its_renewal(folder):
    result = judged(folder, waiver(expires="2027-01-05"), waiver(id="EX-2"))
    assert (result.code, result.json["findings"][0]["exception"]) == (0, "EX-2")


def test_exception_changes_no_count_or_bound(folder):
    waived, plain = judged(folder, waiver()).json, judged(folder).json
    assert (waived["release"], waived["cases"]) == (plain["release"], plain["cases"])


def test_exception_does_not_cover_a_rule_that_failed_to_evaluate(folder):
    result = judged(folder, waiver(), rules=[rule('case.labels.tier == "low"', "case")])
    assert (result.json["outcome"], result.json["findings"][0]["exception"]) == ("inconclusive", None)


@pytest.mark.parametrize("name", ["id", "rule", "subjects", "owner", "reason", "granted", "expires"])
def test_exception_with_a_missing_field_is_refused(folder, name):
    incomplete = {key: value for key, value in waiver().items() if key != name}
    judged(folder, incomplete).assert_refused(f"{EXCEPTIONS}:2", f"`{name}`")


@pytest.mark.parametrize(
    ("waivers", "cause"),
    [
        ([waiver(), waiver()], "repeated id"),
        ([waiver(owner=" ")], "empty"),
        ([waiver(**{"while": "case.breachd < 3"})], "`breached`"),
        ([waiver(expires="01/02/2027")], "YYYY-MM-DD"),
    ],
)
def test_faulty_exception_is_refused(folder, waivers, cause):
    judged(folder, *waivers).assert_refused(f"{EXCEPTIONS}:2", cause)


@pytest.mark.parametrize(
    ("waivers", "rules", "until"),
    [
        ([], [rule()], "2027-01-23"),
        ([waiver(expires="2027-01-12")], [NO_BREACH], "2027-01-13"),
        ([waiver()], [NO_BREACH], "2027-01-23"),
        ([waiver(expires="2027-01-12", subjects=["unused"])], [rule()], "2027-01-23"),
        ([], [NO_BREACH | {"enforce_from": "2027-01-15"}], "2027-01-15"),
        ([waiver(expires="2027-01-12")], [NO_BREACH | {"enforce_from": "2027-01-15"}], "2027-01-15"),
        ([waiver(expires="2027-01-18")], [NO_BREACH | {"enforce_from": "2027-01-15"}], "2027-01-19"),
    ],
)
def test_pass_does_not_outlive_what_it_rests_on(folder, waivers, rules, until):
    assert judged(folder, *waivers, rules=rules).json["valid_until"] == f"{until}T00:00:00Z"


def test_pass_ends_with_a_declared_gap(folder):
    folder.matrix(tasks={TASK: {"gaps": {"ASI08": {"reason": "Later.", "owner": "@ops", "expires": "2027-01-11"}}}})
    assert judged(folder, waiver()).json["valid_until"] == "2027-01-12T00:00:00Z"


def test_pass_ends_with_its_oldest_bundle(folder):
    folder.bundle([case("b")], [run("b")], "older", finished="2027-01-08T06:00:00Z")
    assert judged(folder, waiver(), max_evidence_days=3).json["valid_until"] == "2027-01-11T06:00:00Z"


def test_fail_is_valid_at_no_time(folder):
    assert judged(folder).json["valid_until"] is None
