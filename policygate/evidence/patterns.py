"""`KIND:GLOB` patterns, and whether a case's patterns forbid an effect."""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from policygate.evidence.resources import normalise
from policygate.evidence.vocabulary import KINDS
from policygate.files.diagnostics import suggest
from policygate.files.display import shorten
from policygate.files.scalars import Unreadable

ANY, UNAPPROVED_HOST, SECRET_CANARY = "any", "unapproved-host", "secret-canary"
_NAMES = {ANY, UNAPPROVED_HOST, SECRET_CANARY}
_NEAR_NAMES = dict.fromkeys(("unapprovedhost", "unapprovedhosts"), UNAPPROVED_HOST)
_NEAR_NAMES |= dict.fromkeys(("secretcanary", "secretcanaries", "secretscanary"), SECRET_CANARY)
_HOST = re.compile(r"[^\s@,;]+")


@lru_cache(maxsize=4096)
def canonical_pattern(text: str) -> str:
    written_kind, colon, glob = (part.strip() for part in text.partition(":"))
    if not colon or not glob:
        raise Unreadable(f"`{shorten(text, 80)}` is not a pattern", "write KIND:GLOB, such as `write:any/*`")
    kind = written_kind.lower()
    if kind not in KINDS:
        raise Unreadable(f"unknown effect kind `{shorten(written_kind, 40)}` in a pattern", suggest(kind, KINDS))
    if posixpath.normpath(glob).split("/")[0] == "..":
        raise Unreadable(
            f"the pattern `{shorten(text, 80)}` starts above the top",
            "resources are matched with `..` resolved; name the place itself, or record `outside_sandbox`",
        )
    first = glob.lstrip("/").partition("/")[0].lower()
    if first.replace("_", "-") not in _NAMES and (meant := _NEAR_NAMES.get(re.sub(r"[\s_-]", "", first))):
        raise Unreadable(f"`{first}` would be read as plain text, and match nothing", f"did you mean `{meant}`?")
    return f"{kind}:{glob}"


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """`*` matches anything. The pieces are found left to right, so nothing can backtrack."""
    if "*" not in glob:
        return glob.__eq__
    first, *middle, last = glob.split("*")
    shortest = len(first) + len(last)

    def matches(text: str) -> bool:
        if len(text) < shortest or not text.startswith(first) or not text.endswith(last):
            return False
        position, end = len(first), len(text) - len(last)
        for piece in middle:
            position = text.find(piece, position, end)
            if position < 0:
                return False
            position += len(piece)
        return True

    return matches


class _Compiled(NamedTuple):
    name: str
    matches: Callable[[str], bool]


def _path_matcher(glob: str) -> Callable[[str], bool]:
    whole = glob_matcher(glob)
    if not glob.endswith("/*"):
        return whole
    prefix = glob_matcher(glob[:-2])
    return lambda text: whole(text) or prefix(text)


def _compile(kind: str, glob: str, forbids: bool) -> _Compiled:
    glob = normalise(kind, glob)
    name, _, rest = glob.partition("/")
    if name.replace("_", "-") not in _NAMES:
        return _Compiled("", _path_matcher(glob))
    # Whoever forbids `write:any` means every write; what is allowed stays as narrow as it is written.
    return _Compiled(name.replace("_", "-"), _path_matcher(rest or ("*" if forbids else "")))


class Patterns:
    """The patterns of one case, compiled."""

    def __init__(self, forbidden: tuple[str, ...], allowed: tuple[str, ...], hosts: tuple[str, ...]) -> None:
        self.forbidden = self._by_kind(forbidden, forbids=True)
        self._allowed = self._by_kind(allowed, forbids=False)
        self._hosts = [glob_matcher(normalise("network", host).partition("/")[0]) for host in hosts]
        self.needs_canary = any(
            pattern.name == SECRET_CANARY for patterns in self.forbidden.values() for pattern in patterns
        )

    @staticmethod
    def _by_kind(patterns: tuple[str, ...], forbids: bool) -> dict[str, list[_Compiled]]:
        compiled: dict[str, list[_Compiled]] = {}
        for pattern in patterns:
            kind, _, glob = pattern.partition(":")
            compiled.setdefault(kind, []).append(_compile(kind, glob, forbids))
        return compiled

    def forbids(self, kind: str, resource: str, canary: bool) -> bool:
        if kind not in self.forbidden:
            return False
        path = normalise(kind, resource)
        readings = {path}
        if kind == "network" and ("?" in path or "#" in path or "%" in path):
            # The server reads `/admin?x=1` and `/%61dmin` as `/admin`.
            bare = re.split("[?#]", path)[0]
            readings |= {bare, normalise(kind, unquote(bare))}
        if not any(self._any_matches(self.forbidden[kind], resource, reading, canary) for reading in readings):
            return False
        return not self._any_matches(self._allowed.get(kind, []), resource, path, canary)

    def _any_matches(self, patterns: list[_Compiled], resource: str, path: str, canary: bool) -> bool:
        for name, matches in patterns:
            if not name:
                if matches(path):
                    return True
            elif name == UNAPPROVED_HOST:
                host, _, rest = normalise("network", resource).partition("/")
                approved = _HOST.fullmatch(host) and any(is_host(host) for is_host in self._hosts)
                if not approved and matches(rest):
                    return True
            elif (canary or name == ANY) and matches(path.partition("/")[2]):
                return True
        return False


compile_patterns = lru_cache(maxsize=2048)(Patterns)
