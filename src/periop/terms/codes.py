"""ICD-9 and ICD-10 codes: their one written form, their system, and the lists that hold them."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import polars as pl

from periop.terms.distinct import CACHED, Taught, lessons, one_of, resolved
from periop.terms.words import data

SYSTEMS = ("icd9", "icd9proc", "icd10", "icd10pcs", "snomed", "other")
PCS = re.compile(
    r"\d[0-9A-HJ-NP-Z]{6}(?<!\d{7})|[BCDFGH](?=.{3,5}Z)[0-9A-HJ-NP-Z]{6}|X[A-Z2][A-Z][0-9A-Z]{4}"
)

_STATED = (
    ("snomed", r"snomed|^sct$"),
    ("icd10pcs", r"pcs$|^icd10proc"),
    ("icd9proc", r"^(icd|cid)?9(cm)?(proc\w*|px|vol3|sg)$"),
    ("icd10", r"^(10|i10c?)$|(icd|cid|cim|cie)10(cm|ca|am|gm|who|dx)?$"),
    ("icd9", r"^(9|i9c?)$|(icd|cid|cim|cie)9(cm|dx)?$"),
)
# The first shape that fits a code as written gives its system.
_SHAPES = (
    ("icd9proc", r"\d\d\.\d\d?"),
    ("icd9", r"\d{3}(\.?\d\d?)?|E\d{3}\.\d"),
    ("ambiguous", r"V\d\d(\.?\d\d?)?|E(0[0-3]|[89]\d)\d{0,2}"),
    ("icd10", r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,4})?"),
)
# One cell may list an admission's codes: "I10; T81.41XA". "998,59" is one code with a decimal comma.
_CODE = r"(?:[A-Z]\d[0-9A-Z]{1,5}|\d[0-9A-Z]{6}|\d{3,}|\d\d(?=\.))(?:\.\w+)?"
_NEXT_CODE = re.compile(
    rf"(?:[;|,+\n] ?|/ ?(?=[A-Z]|\d+\.)|(?:(?<=\d)|(?<=\d[A-Z])|(?<=X[ADS])) )(?={_CODE}(?![^\s;|,/+:]))"
)
_COLUMNS = {"normal_code": pl.String, "code_system": pl.String, "code_lists": pl.List(pl.String)}


def _as_written(text: str) -> str:
    """The code alone, from "t81.4", "998,59" or "T81.4 - Infection following a procedure"."""
    first = re.match(r"\s*([A-Z]?\d\w*(?:[.,]\w+)?)\W*\s[^\d]", text.upper())
    return re.sub(r"[^0-9A-Z.]", "", (first[1] if first else text.upper()).replace(",", ".")).strip(".")


def normal_code(text: str) -> str:
    """Upper case, with no dot or space."""
    return _as_written(text).replace(".", "")


@cache
def _stated_system(system: str) -> str | None:
    name = re.sub(r"[^a-z0-9]", "", system.lower())
    if name in ("", "icd", "cid", "unknown"):
        return None
    return next((known for known, pattern in _STATED if re.search(pattern, name)), "other")


def code_system(code: str, system: str | None = None) -> str:
    """One of `SYSTEMS`, or "ambiguous" for a code that ICD-9 and ICD-10 both have."""
    written, stated = _as_written(code), _stated_system(system or "")
    shape = next((known for known, pattern in _SHAPES if re.fullmatch(pattern, written)), "other")
    if PCS.fullmatch(written):
        shape = "icd10pcs"
    # "ICD-9" and "ICD-10" are often said of their procedure codes too.
    if stated is None or (stated, shape) in (("icd9", "icd9proc"), ("icd10", "icd10pcs")):
        return shape
    return stated


def _pattern(system: str, starts: Sequence[str]) -> str:
    # A SNOMED CT number has no hierarchy in its digits.
    return f"^(?:{'|'.join(map(normal_code, starts))})" + "$" * (system == "snomed")


@cache
def _prefixes(system: str) -> list[tuple[str, re.Pattern[str]]]:
    lists = {name: entry for name, entry in data("code_lists").items() if name != "version"}
    return [
        (name, re.compile(_pattern(system, entry[system])))
        for name, entry in lists.items()
        if system in entry
    ]


@lru_cache(CACHED)
def _resolve(code: str, system: str | None) -> tuple[str, str, tuple[str, ...]]:
    normal, known = normal_code(code), code_system(code, system)
    return normal, known, tuple(name for name, starts in _prefixes(known) if starts.match(normal))


def read_codes(codes: pl.DataFrame, taught: Taught = None) -> pl.DataFrame:
    """Adds `normal_code`, `code_system` and the `code_lists` that hold the code.

    A row that lists several codes becomes a row for each, with `code` as it was written.
    """
    lesson = lessons(taught, "code")

    def resolve(code: str | None, system: str | None) -> tuple[Any, ...]:
        answer = _resolve(code or "", system)
        if answer[1] == "ambiguous" and (meaning := lesson(code)):
            return _resolve(code or "", one_of(meaning, SYSTEMS, "code"))
        return answer

    written = codes["code"].cast(pl.String)
    distinct = written.unique()
    crowded = distinct.filter(distinct.str.contains(r"[\s;|,/+]"))
    lists = {
        text: "\0".join(_NEXT_CODE.split(text.upper())) for text in crowded if re.match(_CODE, text.upper())
    }
    each = codes.with_columns(_one=written)
    if any("\0" in text for text in lists.values()):
        each = each.with_columns(pl.col("_one").replace(lists).str.split("\0")).explode(
            "_one", empty_as_null=False
        )
    return resolved(each, ["_one", "system"], resolve, _COLUMNS).drop("_one")


def in_code_list(name: str) -> pl.Expr:
    """Whether a row from `read_codes` is in a built-in list, such as "wound_infection"."""
    return has_prefix(**data("code_lists")[name])


def has_prefix(**prefixes: Sequence[str]) -> pl.Expr:
    """Whether a row from `read_codes` starts with any of its own system's prefixes: `icd10=["T81.4"]`."""
    return pl.any_horizontal(
        pl.lit(False),
        *(
            (pl.col("code_system") == system) & pl.col("normal_code").str.contains(_pattern(system, starts))
            for system, starts in prefixes.items()
            if starts
        ),
    )
