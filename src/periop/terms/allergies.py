"""What an allergy's substance rules out."""

import re
from functools import cache
from typing import Any

import polars as pl

from periop.terms import drugs
from periop.terms.agents import AGENTS, BETA_LACTAM_FAMILIES
from periop.terms.distinct import Taught, lessons, resolved
from periop.terms.words import Phrases, data, listed, plain, words

_COLUMNS = {
    "allergy_state": pl.String,
    "agents": pl.List(pl.String),
    "allergy_classes": pl.List(pl.String),
    "beta_lactam": pl.Boolean,
}
# What follows these is a drug that the patient can take: "penicillin (tolerates cefazolin)".
_TOLERATED = re.compile(r"\b(tolerat\w+|tolera|tolerou|ok with|can take|but not)\b[^;.)]*", re.IGNORECASE)
_SAID_TOLERATED = re.compile(r"(?<![^;,.(])[^;,.(]*\b(tolerated|ok)\s*(?=$|[;,.)])", re.IGNORECASE)


@cache
def _phrases() -> Phrases[str]:
    source = data("drugs")
    named = [(p, family) for family, names in source["families"].items() for p in listed(names)]
    return Phrases([*named, *((p, "") for p in listed(source["allergy"]["not_drugs"]))], drugs.spelling)


def allergy(text: str) -> tuple[str, tuple[str, ...], tuple[str, ...], bool]:
    """Its state, the agents and families that it names, and whether any is a beta-lactam."""
    if re.search(data("drugs")["allergy"]["none"], plain(text)):
        return "none", (), (), False
    # "Not tolerated" names the culprit, so such text is kept whole.
    if not re.search(r"\b(not|nao|never|t|poorly) tolera", plain(text)):
        text = _TOLERATED.sub(" ", _SAID_TOLERATED.sub(" ", text))
    written = [word for word in words(text) if word != "allergy"]
    found = _phrases().find(written)
    named = drugs.built_in(" ".join(written))
    agents = tuple(name for name in named.agents if name != "penicillin")
    families = [AGENTS[name].family for name in named.agents]
    for family in filter(None, found):
        families += BETA_LACTAM_FAMILIES if family == "beta-lactam" else [family]
    if families:
        beta_lactam = any(family in (*BETA_LACTAM_FAMILIES, "monobactam") for family in families)
        return "antibacterial", agents, tuple(dict.fromkeys(families)), beta_lactam
    suspect = any(re.search(data("drugs")["words"]["suspect"], word) for word in written)
    other = named.state == "other" or (found and not suspect) or text in drugs.other_classes()
    return "other" if other else "unresolved", (), (), False


def read_allergies(allergies: pl.DataFrame, taught: Taught = None) -> pl.DataFrame:
    """Adds `allergy_state`, `agents`, `allergy_classes` (families) and `beta_lactam`."""
    as_allergy, as_drug = lessons(taught, "allergy"), lessons(taught, "drug")

    def resolve(text: str | None) -> tuple[Any, ...]:
        return allergy(as_allergy(text) or as_drug(text) or text or "")

    return resolved(allergies, ["substance"], resolve, _COLUMNS)
