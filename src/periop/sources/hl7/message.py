"""One message: its characters, its fields, and the acknowledgement that answers it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, reduce
from hashlib import blake2b
from typing import Any

import hl7

from periop.sources.hl7.site import PATH

SIZE_LIMIT = 16 * 2**20
PARTS_LIMIT = 250_000
"""Segments, fields and components together. Each becomes an object, so size alone would not bound memory."""
ACCEPT, ERROR, REJECT = "AA", "AE", "AR"
NULL = '""'
"""A field with this value is cleared. An empty one is left as it is."""

# HL7 table 0211. A message that states no character set is tried as UTF-8, and else read as Windows-1252.
_ENCODINGS = {f"8859/{part}": f"iso8859-{part}" for part in (1, 2, 3, 4, 5, 6, 7, 8, 9, 15)}
_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{4}#?)\1")
_STANDARD = {"|": "F", "~": "R", "^": "S", "&": "T", "\\": "E"}


class RefusalError(Exception):
    """Why a message cannot be used. `condition` is from HL7 table 0357."""

    def __init__(self, reason: str, code: str = ERROR, condition: int = 102) -> None:
        super().__init__(reason)
        self.reason, self.code, self.condition = reason, code, condition


def text_of(content: bytes) -> str:
    """The message with one carriage return after each segment, however its lines ended."""
    content = content.removeprefix(b"\xef\xbb\xbf").strip(b"\x00\x0b\x1c\r\n \t")
    header = re.split(rb"[\r\n]", content[:4096], maxsplit=1)[0].decode("latin-1")
    stated = [*header.split(header[3:4] or "|"), *[""] * 18][17].strip()
    try:
        text = content.decode(_ENCODINGS.get(stated, "utf-8"))
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    # A line feed ends a segment only where one follows. Elsewhere it is part of a note.
    segment = rf"[A-Z][A-Z0-9]{{2}}{re.escape(text[3:4])}"
    return re.sub(rf"\r\n?|\n+(?={segment})", "\r", text.replace("\x00", ""))


@cache
def place(path: str) -> tuple[str, int, int, int]:
    name, *numbers = re.fullmatch(PATH, path).groups()  # type: ignore[union-attr]
    field, component, subcomponent = (int(number or 1) for number in numbers)
    return name, field, component, subcomponent


def _item(node: Any, index: int) -> Any:
    """The parser leaves out the levels that a value does not use."""
    if isinstance(node, str):
        return "" if index else node
    return list.__getitem__(node, index) if index < len(node) else ""


class Segment:
    def __init__(self, fields: Any, message: "Message") -> None:
        self._fields, self._message = fields, message
        self._read: dict[tuple[int, int, int, int], str] = {}
        self.name: str = self.get(0)

    def get(self, field: int, component: int = 1, subcomponent: int = 1, repeat: int = 0) -> str:
        if (where := (field, repeat, component - 1, subcomponent - 1)) not in self._read:
            self._read[where] = self._message.unescaped(reduce(_item, where, self._fields).strip())
        return self._read[where]

    def repeats(self, field: int) -> range:
        held = _item(self._fields, field)
        return range(0 if isinstance(held, str) else len(held))

    def words(self, field: int) -> str:
        """A coded value's text, else its code."""
        return self.get(field, 2) or self.get(field, 9) or self.get(field, 5) or self.get(field)

    def prose(self, field: int) -> str:
        """Free text, a line for each repetition. Senders leave its `^` and `&` unescaped."""
        held = _item(self._fields, field)
        return "\n".join(self._message.unescaped(str(_item(held, line))) for line in self.repeats(field))


class Segments(list[Segment]):
    def named(self, name: str) -> list[Segment]:
        return [segment for segment in self if segment.name == name]

    def one(self, name: str) -> Segment | None:
        return next((segment for segment in self if segment.name == name), None)

    def first(self, *paths: str) -> str:
        """The first of these places that holds a value."""
        for name, *numbers in map(place, paths):
            if (segment := self.one(name)) and (value := segment.get(*numbers)):
                return value
        return ""

    def groups(self, name: str) -> Iterator["Segments"]:
        """Each segment of that name with those that follow it, and last what came before the first."""
        starts = [at for at, segment in enumerate(self) if segment.name == name]
        for start, end in zip(starts, [*starts[1:], len(self)], strict=False):
            yield Segments(self[start:end] + self[: starts[0]])


class Message:
    def __init__(self, text: str) -> None:
        if not (header := _HEADER.match(text)) or len(set(header[1] + header[2])) <= len(header[2]):
            raise RefusalError("It does not begin with an MSH segment and its delimiters.", REJECT, 100)
        self._bar, component, repeat, self._escape, subcomponent = list(header[1] + header[2][:4])
        self._marks = {"F": self._bar, "S": component, "R": repeat, "T": subcomponent, "E": self._escape}
        if sum(map(text.count, (self._bar, component, repeat, subcomponent, "\r"))) > PARTS_LIMIT:
            raise RefusalError(
                f"It has more than the limit of {PARTS_LIMIT:,} fields and components.", REJECT
            )
        self.text = text
        self.segments = Segments(Segment(fields, self) for fields in hl7.parse(text + self._bar))
        self.header = self.segments[0]
        if len(self.segments.named("MSH")) > 1:
            raise RefusalError("It holds more than one MSH segment. Send one message a frame.", REJECT, 100)

    @property
    def kind(self) -> str:
        return self.header.get(9).upper()

    @property
    def event(self) -> str:
        return (self.header.get(9, 2) or self.segments.first("EVN-1")).upper()

    @cached_property
    def digest(self) -> str:
        """Senders reuse control IDs, and stamp a resent message anew. So this covers all but MSH-7."""
        fields = self.text.split(self._bar, 7)
        del fields[6:7]
        return blake2b(self._bar.join(fields).encode(), digest_size=16).hexdigest()

    def unescaped(self, value: str) -> str:
        """The parser's own unescaping logs the field when it meets a sequence that it does not know."""
        if self._escape not in value:
            return value

        def meant(match: re.Match[str]) -> str:
            if match[1][0] == "X":
                raw = bytes.fromhex(match[1][1:])
                return raw.decode("utf-8" if len(raw) > 1 else "latin-1", "replace").replace("\x00", "")
            if match[1][0] == ".":
                return "\n" if match[1][1:3] in ("br", "sp", "ce") else " "
            return self._marks.get(match[1], "")

        mark = re.escape(self._escape)
        return re.sub(rf"{mark}([FSRTEHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[-+]?\d*){mark}", meant, value)


def escaped(value: str) -> str:
    """Text as it is written between the standard delimiters."""
    value = re.sub(r"[|~^&\\]", lambda match: f"\\{_STANDARD[match[0]]}\\", value)
    return re.sub(r"[\x00-\x1f]", " ", re.sub(r"\r\n?|\n", r"\\.br\\", value))


def header_fields(text: str) -> Sequence[str]:
    """MSH's fields by their numbers, read without parsing, so that even a broken message is answered."""
    line = text[:4096].partition("\r")[0]
    fields = ["MSH", *line.split(line[3])] if line.startswith("MSH") and len(line) > 3 else []
    return [*(re.sub(r"[|\x00-\x1f]", " ", field) for field in fields), *[""] * 13]


@dataclass(frozen=True)
class Answer:
    code: str = ACCEPT
    reason: str = ""
    condition: int = 0

    def to(self, text: str, now: datetime) -> bytes:
        """The acknowledgement of a message, in original mode."""
        theirs, reason = header_fields(text), escaped(self.reason[:500])
        event = re.split(r"\W", theirs[9] + "^")[1]
        ours = ["MSH", "^~\\&", theirs[5] or "periop", theirs[6], theirs[3], theirs[4]]
        ours += [f"{now:%Y%m%d%H%M%S%z}", "", f"ACK^{event}^ACK", hl7.generate_message_control_id()]
        lines = [[*ours, theirs[11] or "P", theirs[12] or "2.5"], ["MSA", self.code, theirs[10], reason]]
        if self.code != ACCEPT:
            lines.append(["ERR", "", "", f"{self.condition}^^HL70357", "E", "", "", "", reason])
        return "".join("|".join(line).rstrip("|") + "\r" for line in lines).encode()
