"""What a site may teach, and the check that a meaning is one that periop can use."""

import re
from collections.abc import Callable

from periop.errors import InputError
from periop.terms import allergies, cultures, doses, drugs, measures
from periop.terms.codes import SYSTEMS
from periop.terms.distinct import Taught, one_of
from periop.terms.procedures import PROCEDURE_MEANINGS
from periop.terms.routes import ROUTES
from periop.terms.therapies import THERAPIES

_CHOICES = {
    "route": ROUTES,
    "specimen": cultures.SPECIMENS,
    "procedure": PROCEDURE_MEANINGS,
    "therapy": THERAPIES,
    "code": SYSTEMS,
}
KINDS = (
    "drug",
    "route",
    "allergy",
    "organism",
    "specimen",
    "unit",
    "procedure",
    "therapy",
    "code",
    "measurement",
)


def _allergy(meaning: str) -> None:
    if allergies.allergy(meaning)[0] == "unresolved":
        raise InputError(
            f'"{meaning}" is not a substance that periop knows. Give an antibacterial, a family such as '
            "penicillin or cephalosporin, other, or none."
        )


def _unit(text: str, meaning: str, taught: Taught) -> str:
    """A dose's unit is taught as itself, and a measurement's as "name [unit]"."""
    written = re.fullmatch(r"(.+?) \[(.*)\]", text)
    if not written:
        return one_of(meaning, doses.DOSE_UNITS, "unit of a dose")
    name = measures.measure_name(written[1], taught)
    if name is None:
        raise InputError(f'"{written[1]}" is not a measurement that periop knows. Teach its name first.')
    measure = measures.MEASURES[name]
    return measures.unit_of(measure, meaning) or one_of(meaning, list(measure.factors), f"unit of {name}")


_CHECKS: dict[str, Callable[[str], object]] = {
    "drug": drugs.meant,
    "allergy": _allergy,
    "organism": cultures.meant_organism,
    "measurement": measures.meant_measure,
}


def checked_meaning(kind: str, text: str, meaning: str, taught: Taught = None) -> str:
    """The meaning as it is stored. One that periop could not use is refused, with the choices."""
    if kind not in KINDS:
        raise InputError(f'"{kind}" is not a kind of term. The kinds are: {", ".join(KINDS)}.')
    if not text.strip() or not meaning.strip():
        raise InputError("Give both the string and its meaning.")
    if kind == "unit":
        return _unit(text.strip(), meaning, taught)
    if kind in _CHOICES:
        return one_of(meaning, _CHOICES[kind], kind)
    _CHECKS[kind](meaning)
    return meaning.strip()
