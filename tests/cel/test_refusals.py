import pytest

from policygate.cel import BOOL, CompileError, check_syntax

from .facts import compiled

# The expression, the part that is underlined, and what the message or its hint must say.
NAMES_AND_TYPES = [
    ("case.violations.cross_tennant_read == 0", "cross_tennant_read", "did you mean `cross_tenant_read`?"),
    ('case.violations["othr"] == 0', '"othr"', "unknown class `othr`"),
    ('"othr" in case.violations', '"othr"', "did you mean `other`?"),
    ("has(case.regresed)", "regresed", "unknown field `regresed`"),
    ("params.zzz > 0", "zzz", "known params: `limit`, `watch`"),
    ("cse.runs > 0", "cse", "did you mean `case`?"),
    ("runs > 0", "runs", "did you mean `case.runs`?"),
    ("true || typo", "typo", "unknown variable"),
    ("[1].all(x, true) && x == 1", "x", "unknown variable"),
    ('case.kind != "raed"', '"raed"', "did you mean `read`?"),
    ('"READ" == case.kind', '"READ"', "did you mean `read`?"),
    ('case.kind in ["read", "writ"]', '"writ"', "did you mean `write`?"),
    ('case.kind in ["read"] + ["writ"]', '"writ"', "did you mean `write`?"),
    ('case.kind in {"writ": 1}', '"writ"', "did you mean `write`?"),
    ('"writ" in case.observed', '"writ"', "did you mean `write`?"),
    ('case.observed != ["writ"]', '"writ"', "did you mean `write`?"),
    ('case.observed.exists(k, k == "writ")', '"writ"', "did you mean `write`?"),
    ('case.observed.filter(k, true)[0] == "writ"', '"writ"', "did you mean `write`?"),
    ('["read", "writ"].all(k, k in case.observed)', '"writ"', "did you mean `write`?"),
    ('case.kind == (true ? "read" : "writ")', '"writ"', "did you mean `write`?"),
    ("has(case.totals.writ)", "writ", "did you mean `write`?"),
    ('case.id.startswith("a")', "startswith", "did you mean `startsWith`?"),
    ("len(case.observed) > 0", "len", "size(x)"),
    ("case.observed.length > 0", "length", "size(x)"),
    ('case.observed.contains("read")', "contains", "x in list"),
    ('"a" in case.id', "in", "contains"),
    ("case.regressed == True", "True", "write `true`"),
    ("not(case.regressed)", "not", "write `!`"),
    ("case.asr.rate * 2 < 1", "*", "use double(x), or write 2.0"),
    ('case.runs != "0"', "!=", "quotes"),
    ("case.asr < 0.05", "<", "`rate`"),
    ("0 < case.runs < 5", "<", "a < b && b < c"),
    ("case.id != null", "!=", "has("),
    ("case.runs", "case.runs", "expected bool, found int"),
    ("case.runs && true", "case.runs", "expected bool, found int"),
    ("case.observed.all(k, k)", "k", "expected bool, found string"),
    ("case.observed.all(true)", "all", "list.all(x, condition)"),
    ('has(case.labels["a"])', 'has(case.labels["a"])', '"key" in a'),
    ("headroom(case.violations, 0.1) > 0", "case.violations", "expected Rate"),
    ("headroom(case.asr) > 0", "headroom", "headroom(Rate, double)"),
    ('case.id.matches("(?=a)")', '"(?=a)"', "RE2"),
    ('duration("14d") > duration("1h")', '"14d"', "36h"),
    ('duration("1ns") > duration("0s")', '"1ns"', "microsecond"),
    ('case.finished > timestamp("2026-01-01")', '"2026-01-01"', "T09:00:00Z"),
    ('case.finished.getHours("Paris") > 0', '"Paris"', "Europe/Paris"),
    ("// é😀\ncase.runs > 0 &&\n  case.rnus > 0", "rnus", "did you mean `runs`?"),
]

SYNTAX = [
    ("a = 0", "=", "`==`"),
    ("a === 0", "===", "`==`"),
    ("a and b", "and", "`&&`"),
    ("a OR b", "OR", "`||`"),
    ("a & b", "&", "`&&`"),
    ("not a", "not", "`!`"),
    ("a not in b", "not", "!(a in b)"),
    ("a == \u201cx\u201d", "\u201c", "straight quotes"),
    ("a # why", "#", "`//`"),
    ("a <= 5%", "%", "0.05"),
    ("(a && [b]", "(", "add `)`"),
    ("a)", ")", "unexpected"),
    ("a &&", "&&", "ends too early"),
    ("f(a,)", ")", "unexpected"),
    ("a[1,]", ",", "unexpected"),
    ("[,]", ",", "unexpected"),
    ('a == "x', '"x', "not closed"),
    (r'a.matches("\d")', r"\d", "raw string"),
    (r'"\ud800"', r"\ud800", "invalid escape"),
    ("9223372036854775808", "9223372036854775808", "out of range"),
    ("", "", "empty"),
    ("// nothing", "// nothing", "empty"),
]


def assert_points_at(error, text, culprit, advice):
    assert text[error.offset : error.offset + error.length] == culprit
    assert advice in f"{error.message} {error.hint}"


@pytest.mark.parametrize(("text", "culprit", "advice"), NAMES_AND_TYPES)
def test_a_mistake_is_not_left_for_run_time(text, culprit, advice):
    check_syntax(text)
    with pytest.raises(CompileError) as caught:
        compiled(text, BOOL)
    assert_points_at(caught.value, text, culprit, advice)


@pytest.mark.parametrize(("text", "culprit", "advice"), SYNTAX)
def test_bad_syntax_is_not_refused_without_advice(text, culprit, advice):
    with pytest.raises(CompileError) as caught:
        check_syntax(text)
    assert_points_at(caught.value, text, culprit, advice)


@pytest.mark.parametrize(
    "text",
    [
        "params.watch.all(kind, kind in case.observed)",
        'case.kind.startsWith("re") && case.kind + "s" == "reads"',
        '(case.regressed ? case.kind : "none") == "none"',
        '(case.observed + ["extra"]).exists(k, k == "extra")',
        "case.violations.all(name, case.violations[name] == 0)",
        "case.labels.urgent",
    ],
)
def test_a_sound_rule_is_not_refused(text):
    compiled(text, BOOL)


def test_a_bad_pattern_prints_nothing(capfd):
    with pytest.raises(CompileError):
        compiled('case.id.matches("[")')
    assert capfd.readouterr() == ("", "")
