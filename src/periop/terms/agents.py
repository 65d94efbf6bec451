"""The antibacterials that periop knows."""

import csv
from dataclasses import dataclass

from periop.terms.words import data, data_text

BETA_LACTAM_FAMILIES = ("penicillin", "cephalosporin", "carbapenem")


@dataclass(frozen=True)
class Agent:
    name: str
    drug_class: str
    atc: str
    reach: str
    """"systemic"; "gut" if it is not absorbed by mouth; "surface" if it has no systemic form."""
    other_names: tuple[str, ...]

    @property
    def family(self) -> str:
        """Its class without the generation or inhibitor, as an allergy would name it."""
        return self.drug_class.split("-")[0]

    @property
    def beta_lactam(self) -> bool:
        return self.family in (*BETA_LACTAM_FAMILIES, "monobactam")

    @property
    def oral_absorbed(self) -> bool:
        return self.reach == "systemic"


def _agents() -> dict[str, Agent]:
    lines = (line for line in data_text("antibacterials.csv").splitlines() if not line.startswith("#"))
    return {
        row["name"]: Agent(
            row["name"],
            row["class"],
            row["atc"],
            row["reach"],
            tuple(filter(None, row["other names"].split("|"))),
        )
        for row in csv.DictReader(lines)
    }


AGENTS = _agents()

# Where two agents share a code, the first one listed is the usual one.
AGENT_OF_ATC: dict[str, str] = {
    agent.atc: agent.name for agent in reversed(AGENTS.values()) if len(agent.atc) == 7
} | data("drugs")["other_atc"]
