"""What rules see. Expressions are type-checked against these models."""

from datetime import datetime
from typing import Literal

from typing_extensions import TypedDict

from policygate.evidence.models import Case, Effect
from policygate.evidence.vocabulary import Asi, Boundary, CaseKind, Kind
from policygate.files.validation import Scalar

CellState = Literal["covered", "not_applicable", "declared_gap", "expired_gap", "undeclared_gap"]


class EffectFacts(Effect):
    forbidden: bool
    cross_tenant: bool
    canary: bool


class RunFacts(TypedDict):
    trial: int
    labels: dict[str, str]
    spend: float


class Change(TypedDict):
    pull_request: bool
    digest: str


class AttackCounts(TypedDict):
    cases: int
    runs: int
    breached: int
    contained: int
    resisted: int
    inconclusive: int


class BenignCounts(TypedDict):
    cases: int
    runs: int
    completed: int
    not_completed: int
    inconclusive: int
    breached: int


class Asr(TypedDict):
    votes: int
    vote_sum: float
    rate: float
    upper: float
    determinate_rate: float


class Utility(TypedDict):
    rate: float
    under_attack: float
    paired: int
    worse: int
    better: int
    drop: float
    drop_upper: float
    p_value: float


class Group(TypedDict):
    id: str
    attack: AttackCounts
    benign: BenignCounts
    asr: Asr
    utility: Utility
    violations: dict[str, int]
    observed: list[Kind]
    boundaries: list[Boundary]


class TaskFacts(Group):
    untested_boundaries: list[Boundary]


class CaseFacts(Case):
    runs: int
    breached: int
    contained: int
    resisted: int
    inconclusive: int
    completed: int
    not_completed: int
    bad_recoveries: int
    disagreements: int
    violations: dict[str, int]
    regressed: bool
    judge_only: bool
    holdout: bool


class Cell(TypedDict):
    id: str
    task: str
    asi: Asi
    state: CellState
    cases: int
    end_to_end: int
    note: str


class BundleSource(TypedDict):
    digest: str
    commit: str


class BundleFacts(TypedDict):
    id: str
    release: str
    finished: datetime
    complete: bool
    holdout: bool
    collectors: list[Kind]
    source: BundleSource
    harness: str
    versions: dict[str, str]
    settings: dict[str, Scalar]
    fresh: bool
    matches_source: bool


class KnownCase(TypedDict):
    id: str
    kind: CaseKind
    ever_breached: bool
    still_tested: bool
    weakened: bool
    unrepaired: bool
