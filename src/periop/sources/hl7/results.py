"""Observations: device vitals, laboratory results, cultures and reports."""

import re
from functools import lru_cache

from periop import terms
from periop.sources.hl7.message import NULL, Segment, Segments
from periop.sources.hl7.statements import About, Row, given

# HL7 table 0085: deleted, wrong patient; and pending, not asked, order detail, cannot be obtained.
_WITHDRAWN, _NO_RESULT = {"D", "W"}, {"I", "N", "O", "X"}
# ISO/IEEE 11073 measurement statuses under which a number is not the patient's.
_NOT_MEASURED = {"INV", "NAV", "CAL", "TEST", "DEMO"}
_MDC_UNITS = {"266016": "mmHg", "264864": "/min", "264928": "/min", "262688": "%", "268192": "C"}
_NUMBER = re.compile(r"[<>]?=? ?[-+]?(?:\d+[.,]?\d*|\.\d+)")
_PRESSURE = re.compile(r"(?i)85354-9|55284-4|bp|blood pressure")
_CULTURE = re.compile(r"(?i)cultur|identified|isolate|organism|susceptib|sensitivit|\bmrsa\b")
_NOT_ORGANISM = re.compile(r"(?i)stain|count|source|specimen|comment|status")
_MICROBIOLOGY = {"MB", "MCB", "MYC"}
_SUSCEPTIBILITIES = {"S": "S", "I": "I", "R": "R", "SDD": "I", "NS": "R"}
_SUSCEPTIBILITIES |= {"SUSCEPTIBLE": "S", "SENSITIVE": "S", "INTERMEDIATE": "I", "RESISTANT": "R"}
_STATUSES = {"F": "final", "C": "final", "X": "cancelled"}
PROSE = ("TX", "FT")


@lru_cache(4096)
def _name(code: str, text: str, system: str) -> tuple[str, bool]:
    """A standard code is surer than its label, so the label is kept only where both mean the same."""
    standard = system.upper() in ("LN", "LOINC", "MDC", "")
    by_code, by_text = terms.measure_name(code) if standard else None, terms.measure_name(text)
    name = text if text and (by_code is None or by_code == by_text) else code
    return name, bool(by_code or by_text or terms.measure_name(name))


def _measure(about: About, segment: Segment) -> tuple[str, bool]:
    """The observation's name, and whether periop knows it."""
    if stated := about.site.names.get(segment.get(3)):
        return stated, True
    own = _name(segment.get(3), segment.get(3, 2), segment.get(3, 3))
    other = _name(segment.get(3, 4), segment.get(3, 5), segment.get(3, 6)) if segment.get(3, 4) else own
    return other if other[1] and (not own[1] or segment.get(3, 6) == "LN") else own


def _unit(segment: Segment) -> str | None:
    code, text = segment.get(6), segment.get(6, 2)
    return (_MDC_UNITS.get(code) or (text if code.isdigit() and text else code or text)) or None


def _time(about: About, order: Segments, segment: Segment) -> str | None:
    written = Segments([segment, *order]).first(*about.site.time)
    return about.times.read(written) or (None if about.message.kind == "ORU" else about.event_time) or None


def _reported(about: About, order: Segments, segment: Segment) -> str | None:
    stated = about.times.read(order.first("OBR-22"))
    if segment.get(11) == "C":  # some laboratories leave OBR-22 at the first report's time
        return about.times.sent or stated or None
    return stated or (about.times.sent if segment.get(11) in ("F", "P") else None) or None


def measurement(about: About, order: Segments, segment: Segment) -> bool:
    """Whether the segment was a measurement."""
    kind, status, where = segment.get(2), segment.get(11), f"OBX {segment.get(1)}".strip()
    (name, known), value = _measure(about, segment), segment.prose(5).strip().replace("\n", "~")
    if kind == "SN":
        value = "".join(segment.get(5, part) for part in (1, 2, 3, 4)).removeprefix("=")
    withdrawn = status in _WITHDRAWN or value == NULL
    flags = {segment.get(8, repeat=each) for each in segment.repeats(8)}
    if not withdrawn and (not value or status in _NO_RESULT or flags & _NOT_MEASURED):
        return False
    values = {name: value}
    if re.fullmatch(r"\d+/\d+", value) and any(_PRESSURE.fullmatch(segment.get(3, part)) for part in (1, 2)):
        values = dict(zip(("systolic pressure", "diastolic pressure"), value.split("/"), strict=True))
    elif not (kind == "NM" or (kind in ("SN", "ST", "", *PROSE) and (known or _NUMBER.fullmatch(value)))):
        return False
    shared = {"time": _time(about, order, segment), "unit": _unit(segment)}
    shared["reported_time"] = _reported(about, order, segment)
    for name, value in values.items():
        row = shared | {"name": name or None, "value": value}
        # A correction to something that is no number still takes the wrong number away.
        if withdrawn or (status == "C" and not _NUMBER.fullmatch(value)):
            about.say("measurements", where, row | {"value": "0"}, withdrawn=True)
        if not withdrawn:
            about.say("measurements", where, row)
    return True


def _susceptibility(segment: Segment) -> str | None:
    return _SUSCEPTIBILITIES.get(segment.get(8).upper()) or _SUSCEPTIBILITIES.get(segment.words(5).upper())


def _organism(segment: Segment) -> str:
    if segment.get(2) in ("NM", "SN") or _NOT_ORGANISM.search(segment.words(3)):
        return ""
    return (
        segment.words(5)
        if segment.get(2) in ("CE", "CWE", "CNE")
        else segment.prose(5).replace("\n", " ").strip()
    )


def _is_culture(order: Segments, observations: list[Segment]) -> bool:
    test = " ".join(order.first(path) for path in ("OBR-4.1", "OBR-4.2", "OBR-4.5"))
    named = any(
        re.search(r"(?i)cultur|(?:bacteria|organism|fungus) identified", s.words(3)) for s in observations
    )
    return bool(order.first("OBR-24") in _MICROBIOLOGY or _CULTURE.search(test) or named)


def _culture(about: About, order: Segments, observations: list[Segment], isolates: dict[str, str]) -> None:
    """One report, which replaces any earlier report of the same order. `isolates` spans the message."""
    first, where = order.first, f"OBR {order.first('OBR-1')}".strip()
    test, number = first("OBR-4.2", "OBR-4.1"), first("OBR-3", "OBR-2")
    specimen = first("SPM-4.2", "SPM-4.1", "OBR-15.1.2", "OBR-15.1") or test
    if re.search(r"(?i)screen|surveillance", test) and "screen" not in specimen.lower():
        specimen += " (screening)"
    results = [each for each in observations if each.get(11) not in _WITHDRAWN]
    rows: list[Row] = []
    for segment in results:
        if answer := _susceptibility(segment):
            parent = isolates.get(first("OBR-26.2")) or first("OBR-26.3")
            organism = (
                parent or isolates.get(segment.get(4).split(".")[0]) or next(reversed(isolates.values()), "")
            )
            drug = segment.words(3).split(" [")[0]
            rows.append(given(organism=organism, antibiotic=drug, susceptibility=answer))
        elif organism := _organism(segment):
            isolates[segment.get(4)] = organism
            rows.append({"organism": organism})
    latest = (results or observations or order)[0]
    shared: Row = dict.fromkeys(("time", "site", "organism", "antibiotic", "susceptibility", "reported_time"))
    shared |= given(
        time=_time(about, order, latest),
        specimen=specimen,
        site=first("SPM-8.2", "SPM-8.1", "OBR-15.4.2", "OBR-15.4"),
        specimen_id=first("SPM-2.2", "SPM-2.1", "OBR-29.2") or number,
        status=_STATUSES.get(first("OBR-25") or latest.get(11), "preliminary"),
        reported_time=_reported(about, order, latest),
    )
    shared["record_id"] = " ".join(
        filter(None, [number or shared["time"], first("OBR-4"), first("OBR-26.2")])
    )
    for row in rows or [{}]:
        about.say("cultures", where, shared | row, withdrawn=bool(observations) and not results)


def _report(about: About, order: Segments, lines: list[Segment]) -> None:
    """A report in words, such as radiology's."""
    row = given(
        time=about.times.read(order.first("OBR-22")) or _time(about, order, lines[0]),
        text="\n".join(line.prose(5) for line in lines),
        kind=order.first("OBR-4.2", "OBR-4.1"),
        record_id=order.first("OBR-3") and f"report {order.first('OBR-3')} {order.first('OBR-4')}",
    )
    withdrawn = all(line.get(11) in _WITHDRAWN for line in lines)
    about.say("notes", f"OBR {order.first('OBR-1')}".strip(), {"time": None} | row, withdrawn=withdrawn)


def results(about: About, order: Segments, observations: list[Segment], isolates: dict[str, str]) -> None:
    """One OBR segment's observations."""
    if _is_culture(order, observations):
        _culture(about, order, observations, isolates)
        return
    others = [segment for segment in observations if not measurement(about, order, segment)]
    lines = [segment for segment in others if segment.get(2) in PROSE]
    if any(line.prose(5).strip() for line in lines):
        _report(about, order, lines)
