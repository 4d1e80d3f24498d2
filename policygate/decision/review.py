"""What a change to the gate's files means."""

from typing import Literal

from typing_extensions import TypedDict

from policygate.decision.model import Outcome

Direction = Literal["loosens", "unclear", "tightens", "neutral"]


class Change(TypedDict):
    direction: Direction
    file: str
    message: str


class Flip(TypedDict):
    decision: int
    before: Outcome
    after: Outcome


class Review(TypedDict):
    loosens: bool
    changes: list[Change]
    flips: list[Flip]
    replayed: list[int]
    warnings: list[str]
