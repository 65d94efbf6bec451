"""The route of a dose, from its route column and from the form named in its drug string."""

import re
from functools import cache, lru_cache

from periop.terms.agents import Agent
from periop.terms.distinct import CACHED
from periop.terms.words import Phrases, data, listed, plain, words

# In order of precedence: "IV lock" is a lock, and "intravitreal injection" is local.
_NOT_SYSTEMIC = ("local", "topical", "inhaled")
_INJECTED = ("intravenous", "intramuscular", "subcutaneous", "parenteral")
_ENTERAL = ("oral", "rectal")
ROUTES = (*_INJECTED, *_ENTERAL, *_NOT_SYSTEMIC)


@cache
def _phrases(*tables: str) -> Phrases[str]:
    source = data("routes")
    return Phrases((p, route) for t in tables for route, names in source[t].items() for p in listed(names))


def _one_route(found: set[str]) -> str | None:
    if local := [route for route in _NOT_SYSTEMIC if route in found]:
        return local[0]
    injected = found & set(_INJECTED)
    if injected and found & set(_ENTERAL):
        return "mixed"
    if injected:
        named = injected - {"parenteral"}
        return named.pop() if len(named) == 1 else "parenteral"
    return next((route for route in _ENTERAL if route in found), None)


@lru_cache(CACHED)
def charted_route(text: str | None) -> str | None:
    """The class of a route column's value: None if it states none, "unresolved" if it is unknown."""
    if not (text or "").strip() or plain(text) in listed(data("routes")["unstated"]["words"]):
        return None
    written = words(text or "")
    # The short forms double as ordinary words ("IV in NS", "IV as directed"), so full ones come first.
    full = set(_phrases("anywhere").find(written))
    if full - {"parenteral"}:
        return _one_route(full)
    every = _phrases("anywhere", "column_only")
    found, left = every.split(written)
    if left:
        found = every.find([word for word in written if len(word) > 2])
    return _one_route(set(found)) or "unresolved"


@lru_cache(CACHED)
def route_of(drug: str, charted: str | None) -> str | None:
    """The route class, given the class of the route column. A local form in the string outranks it."""
    # Portuguese "pó" is powder, and would fold to "po".
    written = words(re.sub(r"\bpó\b", "", drug.lower()))
    found = _phrases("anywhere").find(written)
    if {charted, *found} & {"intravenous", "intramuscular"}:
        incidental = listed(data("routes")["incidental"]["words"])
        found = _phrases("anywhere").find([word for word in written if word not in incidental])
    form = _one_route(set(found))
    if form in _NOT_SYSTEMIC:
        return form
    if charted is None and form is None and _phrases("doubtful").find(written):
        return "unresolved"
    return charted or form


def is_systemic(route: str | None, agent: Agent | None) -> bool | None:
    """Whether the dose reaches the tissues. None where the route leaves it in doubt."""
    if route in _NOT_SYSTEMIC or (agent and agent.reach == "surface"):
        return False
    if agent and agent.reach == "gut":
        # These have no injected form in use, so a dose with no route was by mouth.
        if route in _ENTERAL or agent.atc.startswith("A07") or agent.name == "neomycin":
            return False
        if route == "mixed":
            return None
    return None if route == "unresolved" else True
