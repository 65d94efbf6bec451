"""The Minimal Lower Layer Protocol: a message between a start byte and an end byte."""

import re

from periop.sources.hl7.message import SIZE_LIMIT

_START, _END = b"\x0b", b"\x1c"
_MARKS = re.compile(rb"([\x0b\x1c])")
_HEADER = re.compile(rb"\x0b(?:\xef\xbb\xbf)?MSH[^\w\s]")


def framed(content: bytes) -> bytes:
    return _START + content + _END + b"\r"


class Frames:
    """Whole messages from bytes that come in any pieces. One past the size limit is cut just past it."""

    def __init__(self) -> None:
        self._held = bytearray()

    def add(self, data: bytes) -> list[bytes]:
        whole = []
        for piece in _MARKS.split(data):
            if piece == _END:
                whole.append(bytes(self._held))
                self._held.clear()
            elif len(self._held) <= SIZE_LIMIT:
                seen = max(0, len(self._held) - 8)
                self._held += piece
                # Word processors put the start byte in notes, so it begins a frame only before a header.
                if restart := _HEADER.search(self._held, seen):
                    del self._held[: restart.start() + 1]
        return whole
