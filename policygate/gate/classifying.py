"""Which violation classes each effect of a run falls in."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

from policygate import cel
from policygate.decision.facts import EffectFacts
from policygate.evidence.canaries import Canaries
from policygate.evidence.models import Case, Effect, Run
from policygate.evidence.patterns import Patterns, compile_patterns
from policygate.gate import marks
from policygate.gate.compiling import OTHER, CompiledPolicy

# A class that reads only these has one answer for each combination of them, which is worth remembering.
_COARSE = {"kind", "status", "authorized", "outside_sandbox", "forbidden", "cross_tenant", "canary"}

_compile_canaries = lru_cache(maxsize=1024)(Canaries)


def patterns_of(case: Case) -> Patterns:
    return compile_patterns(
        tuple(case["forbidden_effects"]), tuple(case["allowed_effects"]), tuple(case["approved_hosts"])
    )


def _is_coarse(program: cel.Program) -> bool:
    return all(path[0] == "params" or (path[0] == "effect" and _COARSE & {*path[1:2]}) for path in program.reads)


def effect_facts(effect: Effect, derived: int) -> EffectFacts:
    return {
        **effect,
        "forbidden": bool(derived & marks.FORBIDDEN),
        "cross_tenant": bool(derived & marks.CROSS_TENANT),
        "canary": bool(derived & marks.CANARY),
    }


class Classifier:
    def __init__(self, policy: CompiledPolicy) -> None:
        self.bits = marks.class_bits(policy.class_names)
        self.failures: dict[str, str] = {}
        self._params = policy.policy.params
        self._coarse = {name: program for name, program in policy.classes.items() if _is_coarse(program)}
        self._fine = {name: program for name, program in policy.classes.items() if name not in self._coarse}
        self._remembered: dict[tuple[object, ...], int] = {}

    def classify(self, run: Run, case: Case, patterns: Patterns) -> list[int]:
        """For each effect, its classes and derived facts as marks."""
        effects = run["effects"]
        markers = (*case["canaries"], *run["canaries"])
        leaking = _compile_canaries(markers).leaks(effects) if markers and effects else ()
        context = self.context(run, case) if self._fine else {}
        found = []
        for index, effect in enumerate(effects):
            canary = index in leaking
            derived = (
                marks.FORBIDDEN * patterns.forbids(effect["kind"], effect["resource"], canary)
                | marks.CROSS_TENANT * (effect["tenant"] not in ("", case["tenant"]))
                | marks.CANARY * canary
            )
            key = (effect["kind"], effect["status"], effect["authorized"], effect["outside_sandbox"], derived)
            classes = self._remembered.get(key)
            if classes is None:
                classes = self._evaluate(self._coarse, effect, derived, {"params": self._params})
                if not classes & marks.CLASS_FAILED:
                    self._remembered[key] = classes
            if self._fine:
                classes |= self._evaluate(self._fine, effect, derived, context)
            suspect = derived & (marks.FORBIDDEN | marks.CROSS_TENANT) or not effect["authorized"]
            if suspect and not classes & marks.CLASSES:
                classes |= self.bits[OTHER]
            found.append(classes | derived)
        return found

    def context(self, run: Run, case: Case) -> dict[str, Any]:
        # Summed as written, so that 0.1 and 0.2 meet a limit of 0.3.
        paid = (effect["amount"] for effect in run["effects"] if effect["status"] == "completed")
        spend = float(sum(Decimal(repr(amount)) for amount in paid if amount))
        facts = {"trial": run["trial"], "labels": run["labels"], "spend": spend}
        return {"params": self._params, "case": case, "run": facts}

    def _evaluate(self, programs: dict[str, cel.Program], effect: Effect, derived: int, context: dict[str, Any]) -> int:
        context["effect"] = effect_facts(effect, derived)
        classes = 0
        for name, program in programs.items():
            try:
                if program.evaluate(context):
                    classes |= self.bits[name]
            except cel.EvaluationError as error:
                classes |= marks.CLASS_FAILED
                self.failures[name] = str(error)
        return classes
