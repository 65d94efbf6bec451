"""A dose in milligrams, from its columns or from the strength in its drug string."""

import re
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from periop.terms.distinct import CACHED
from periop.terms.words import folded

_MILLIGRAMS = {
    **dict.fromkeys(("g", "gm", "gms", "gr", "grm", "gram", "grams", "gramme", "grama", "gramas"), 1000.0),
    **dict.fromkeys(("mg", "mgs", "milligram", "milligrams", "miligrama", "miligramas"), 1.0),
    **dict.fromkeys(("mcg", "ug", "microgram", "micrograms"), 0.001),
}
_PIECES = (
    r"(dose|vial|bag|syringe|syr|amp|ampoule|ampule|ampola|frasco|fa|bolsa"
    r"|tab|tablet|cap|capsule|cp|comprimido|each|ea)s?"
)
_NO_MASS = (
    r"(m|million|milhoes)?(units?|unidades?|u|iu|ui)|appl?|application|drops?|gtts?|puffs?|inch|in|neb|tube"
    r"|.+/(h|hr|hour|min|d|day)"
)
DOSE_UNITS = ("g", "mg", "mcg", "mg/kg", "mL", "vial", "units")

_NUMBER = r"\d+(?:[.,]\d+)?|[.,]\d+"
_AMOUNT = re.compile(
    rf"(?<![\d.,])(?:(?P<first>{_NUMBER}) ?(?P<joint>[-/+x]) ?)?(?P<number>{_NUMBER}) ?"
    rf"(?P<unit>{'|'.join(_MILLIGRAMS)})\b"
    rf"(?: ?/ ?(?:(?P<kg>kg)|(?P<volume>{_NUMBER})? ?(?P<ml>ml)|(?P<rate>h|hr|d|day|dia|l|g|24 ?h))\b)?"
    r"(?P<daily> ?/ ?(?:d|day|dia|h|hr)\b)?"
)
# Up to this volume, "250 mg/5 mL" is a concentration; above it, "2 g/50 mL" is what the bag holds.
_SPOONFUL_ML = 5


class Strength(NamedTuple):
    mg: float | None = None
    mg_per_kg: float | None = None
    mg_per_ml: float | None = None


def _number(text: str, milligrams: float) -> float:
    # "1,500 mg" and "1.500 mg" are thousands; "3.375 g" and "3,375 g" are not.
    if milligrams <= 1 and re.fullmatch(r"[1-9]\d?[.,]\d{3}", text):
        return float(re.sub(r"\D", "", text)) * milligrams
    return float(text.replace(",", ".")) * milligrams


@lru_cache(CACHED)
def strength(text: str, combination: bool) -> Strength:
    """The amount that a string states. Two amounts are added for a combination, and else say nothing."""
    amounts: list[float] = []
    per_kg: list[float] = []
    volume = None
    for match in _AMOUNT.finditer(re.sub(r"(?<=\d) (?=\d00 ?mg)", "\0", folded(text))):
        if match["rate"] or match["daily"] or match.string[match.start() - 1 : match.start()] == "\0":
            return Strength()
        if match["first"] and (match["joint"] == "x" or not combination):
            return Strength()
        factor = _MILLIGRAMS[match["unit"]]
        amount = sum(_number(match[part], factor) for part in ("first", "number") if match[part])
        (per_kg if match["kg"] else amounts).append(amount)
        if match["ml"]:
            volume = float((match["volume"] or "1").replace(",", "."))
    amounts = list(dict.fromkeys(amounts))
    parts = combination and len(amounts) == 2 and re.search(r"\d ?m?g ?[-/+] ?[a-z ]*\d", folded(text))
    total = sum(amounts) if len(amounts) == 1 or parts else None
    return Strength(
        total if volume is None or volume > _SPOONFUL_ML else None,
        per_kg[0] if len(per_kg) == 1 else None,
        total / volume if total and volume else None,
    )


@lru_cache(CACHED)
def dose_unit(text: str | None) -> tuple[str | None, float | None]:
    """What a unit measures (mass, per kg, volume, pieces, no mass, unresolved), and its factor."""
    unit = re.sub(r"[\s.()\[\]{}]", "", folded(text or "")).removesuffix("/dose")
    if not unit:
        return None, None
    if unit.removesuffix("/kg") in _MILLIGRAMS:
        return "per kg" if unit.endswith("/kg") else "mass", _MILLIGRAMS[unit.removesuffix("/kg")]
    if unit in ("ml", "cc"):
        return "volume", 1.0
    if re.fullmatch(_PIECES, unit):
        return "pieces", 1.0
    return "no mass" if re.fullmatch(_NO_MASS, unit) else "unresolved", None


def in_milligrams() -> dict[str, pl.Expr]:
    """Over `dose`, the fields of `dose_unit` and those of `Strength`, each prefixed with an underscore."""
    dose, measures, stated = pl.col("_dose"), pl.col("_measures"), pl.col("_mg")
    amount = dose * pl.col("_factor")
    restated = measures.is_null() & ((dose == stated) | (dose * 1000 == stated))
    return {
        "dose_mg": pl.when(dose.is_null() | restated)
        .then(stated)
        .when(measures == "mass")
        .then(amount)
        .when(measures == "pieces")
        .then(amount * stated)
        .when(measures == "volume")
        .then(amount * pl.col("_mg_per_ml"))
        .round(6),
        "dose_mg_per_kg": pl.when(dose.is_null()).then("_mg_per_kg").when(measures == "per kg").then(amount),
    }
