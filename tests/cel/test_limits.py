import tracemalloc

import pytest

from policygate.cel import CompileError, EvaluationError, check_syntax

from .facts import compiled, value_of

SHARED = "[dyn(1)]" + ".map(x, dyn([x, x]))" * 50
RUNAWAY = "data.all(a, data.all(b, data.all(c, true)))"


def test_a_long_expression_is_refused_only_past_the_limit():
    check_syntax("true".ljust(10_000))
    with pytest.raises(CompileError, match="10,000"):
        check_syntax("true".ljust(10_001))


@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "(" * n + "1" + ")" * n,
        lambda n: "[" * n + "1" + "]" * n,
        lambda n: "!" * n + "true",
        lambda n: "1" + "+1" * n,
        lambda n: "dyn(" * n + "1" + ")" * n,
        lambda n: "true?1:" * n + "1",
    ],
)
def test_deep_nesting_does_not_overflow_the_stack(nest):
    value_of(nest(64))
    for depth in (65, 1400):
        with pytest.raises(CompileError, match="more than 64 deep"):
            compiled(nest(depth))


def test_a_type_grown_by_map_does_not_overflow_the_stack():
    with pytest.raises(CompileError, match="more than 64 deep"):
        compiled("[1]" + f".map(x, {'[' * 30}x{']' * 30})" * 30)


def test_the_host_is_not_handed_a_value_too_deep_to_print():
    with pytest.raises(EvaluationError, match="more than 64 deep"):
        value_of("[1]" + f".map(x, dyn({'[' * 25}x{']' * 25}))" * 30)


def test_a_thousand_conditions_in_a_row_are_not_refused():
    assert value_of(" && ".join(["true"] * 999 + ["false"])) is False


@pytest.mark.parametrize("text", ['"' + "\\\\" * 4000, "9" * 9000, '"""' + "\r\n" * 4000])
def test_a_hostile_literal_does_not_hang_the_lexer(text):
    with pytest.raises(CompileError):
        check_syntax(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{RUNAWAY} || true",
        f"{RUNAWAY} && false",
        f"[1, 2].exists(n, n == 2 || {RUNAWAY})",
        "data.all(a, data.all(b, !(-1 in data)))",
        f"{SHARED} == {SHARED}",
        SHARED,
    ],
)
def test_runaway_work_is_stopped_and_not_absorbed(text):
    with pytest.raises(EvaluationError, match="1,000,000 steps"):
        value_of(text, data=list(range(200)))


@pytest.mark.parametrize(
    "text",
    [
        '["😀"]' + ".map(x, x + x)" * 50,
        "[[1]]" + ".map(x, x + x)" * 50,
        "size([" + "data + data, " * 500 + "])",
        "size([" + "bytes(data), " * 500 + "])",
    ],
    ids=["strings", "lists", "sums", "copies"],
)
def test_doubling_does_not_exhaust_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(EvaluationError, match="steps"):
            value_of(text, data="x" * 4_000_000)
        assert tracemalloc.get_traced_memory()[1] < 300_000_000
    finally:
        tracemalloc.stop()


def test_a_pattern_does_not_backtrack():
    assert value_of('data.matches("^(a+)+$")', data="a" * 100_000 + "!") is False


def test_steps_do_not_carry_over_between_evaluations():
    program = compiled("data.all(x, x >= 0)")
    assert all(program.evaluate({"data": list(range(200_000))}) for _ in range(2))
