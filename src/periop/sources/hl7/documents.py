"""Notes, from MDM messages."""

import base64
import binascii

from periop.sources.hl7.message import RefusalError, Segment
from periop.sources.hl7.statements import About, given

_REPLACES, _CANCELS = {"T09", "T10"}, "T11"
# HL7 table 0270.
_KINDS = {"OP": "operative", "DS": "discharge", "PR": "progress", "CN": "consultation", "PN": "procedure"}
_KINDS |= {"HP": "history and physical", "ED": "emergency", "DI": "imaging"}


def _text(segment: Segment) -> str | None:
    if segment.get(2) in ("TX", "FT", "ST"):
        return segment.prose(5)
    form = segment.get(5, 2).lower(), segment.get(5, 3).lower(), segment.get(5, 4).lower()
    if segment.get(2) == "ED" and form == ("text", "plain", "base64"):
        try:
            return base64.b64decode(segment.get(5, 5)).decode("utf-8", "replace")
        except (binascii.Error, ValueError):
            raise RefusalError("Its text is not valid Base64.") from None
    return None


def document(about: About) -> None:
    first, event = about.segments.first, about.message.event
    if not about.segments.one("TXA"):
        raise RefusalError("It has no TXA segment.", condition=100)
    observations = about.segments.named("OBX")
    text = "\n".join(line for line in map(_text, observations) if line is not None)
    time = about.times.read(first("TXA-6", "TXA-4", "TXA-7")) or about.event_time
    row = {"time": None} | given(
        time=time, kind=first("TXA-2.2") or _KINDS.get(first("TXA-2"), first("TXA-2"))
    )

    def named(number: str) -> dict[str, str | None]:
        return row | given(record_id=number and f"document {number}")

    number, parent = first("TXA-12.1", "TXA-12.3"), first("TXA-13.1", "TXA-13.3")
    if event == _CANCELS or first("TXA-19") in ("CA", "OB"):
        about.say("notes", "TXA", named(number) | {"text": text or "withdrawn"}, withdrawn=True)
    elif text.strip():
        if event in _REPLACES and parent and parent != number:
            about.say("notes", "TXA", named(parent) | {"text": "withdrawn"}, withdrawn=True)
        # An addendum that keeps its parent's number adds to it, and must not replace it.
        number = (
            f"{number} {about.message.digest[:8]}" if event == "T06" and parent in ("", number) else number
        )
        about.say("notes", "TXA", named(number) | {"text": text})
    elif observations:
        raise RefusalError("Its document has no plain text. periop does not read PDF, RTF or images.")
