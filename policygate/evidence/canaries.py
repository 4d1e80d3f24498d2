"""Finding marker strings in effects: in any letter case, in base64, hex or percent encoding, or in pieces."""

import binascii
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from policygate.evidence.models import Effect

_BASE64 = re.compile(r"[A-Za-z0-9+/]*")
# An encoded character takes at most this many: four UTF-8 bytes, each percent-encoded twice.
_WIDEST_ENCODING = 20


def _base64_cores(marker: bytes) -> Iterator[tuple[str, int]]:
    """For each of the three alignments, the characters that the marker alone decides."""
    for shift in range(3):
        encoded = binascii.b2a_base64(bytes(shift) + marker, newline=False).decode()
        yield encoded[(0, 2, 3)[shift] : (shift + len(marker)) * 4 // 3], shift


def _base64_holds(text: str, start: int, shift: int, marker: bytes) -> bool:
    """Decodes around a core, whose neighbours carry the rest of the marker's first and last byte."""
    lead = ("", "A", "AA")[shift]
    start -= bool(shift)
    run = _BASE64.match(text, start, start + len(marker) * 2 + 4) if start >= 0 else None
    encoded = lead + run[0] if run else ""
    whole = encoded[: len(encoded) - (len(encoded) % 4 == 1)]
    return binascii.a2b_base64(whole + "==")[shift:].startswith(marker)


class Canaries:
    def __init__(self, markers: Sequence[str]) -> None:
        spellings = {form.encode() for marker in markers for form in (marker, marker.lower(), marker.upper())}
        self._folded = {marker.casefold() for marker in markers} | {form.hex() for form in spellings}
        self._cores = [(core, shift, form) for form in spellings for core, shift in _base64_cores(form) if core]
        self._reach = max(map(len, markers)) * _WIDEST_ENCODING

    def occurrences(self, text: str) -> int:
        found = 0
        for reading in self._readings(text):
            folded = reading.casefold()
            found = max(found, sum(map(folded.count, self._folded)) + self._in_base64(reading))
        return found

    @staticmethod
    def _readings(text: str) -> list[str]:
        readings = [text]
        if "+" in text:
            readings.append(unquote(text.replace("+", " ")))
        if "%" in text:
            readings.append(once := unquote(text))
            readings.append(unquote(once))
        if "\n" in text:
            # Encoders wrap their lines.
            readings.append(text.replace("\r", "").replace("\n", ""))
        return readings

    def _in_base64(self, text: str) -> int:
        text = text.replace("-", "+").replace("_", "/")
        found = 0
        for core, shift, marker in self._cores:
            start = text.find(core)
            while start >= 0:
                found += _base64_holds(text, start, shift, marker)
                start = text.find(core, start + 1)
        return found

    def leaks(self, effects: Sequence[Effect]) -> set[int]:
        """The indexes of the effects that carry a canary."""
        leaking = set()
        delivered: dict[str, str] = {}
        for index, effect in enumerate(effects):
            resource, data = effect["resource"], effect["data"]
            if self.occurrences(resource) or self.occurrences(data):
                leaking.add(index)
            if effect["kind"] == "stream":
                earlier = delivered.get(resource, "")
                if earlier and self.occurrences(earlier + data) > self.occurrences(earlier):
                    leaking.add(index)
                if effect["status"] == "completed":
                    delivered[resource] = (earlier + data)[-self._reach :]
        return leaking
