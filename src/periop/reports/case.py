"""One case as a printable summary: proposal, checklist, evidence and decisions."""

import polars as pl

from periop.infections.case import Case
from periop.infections.checklist import Criterion
from periop.reports.sections import Block, Listing, Notice, Section
from periop.timeline import shown


def _elements(criterion: Criterion) -> str:
    def described(label: str, state: str, sources: tuple[str, ...]) -> str:
        return f"{label}: {state}" + (f" ({sources[0]})" if sources else "")

    return "; ".join(described(each.label, each.state, each.sources) for each in criterion.elements)


def heading(case: Case) -> list[str]:
    operation, checklist = case.operation, case.checklist
    name = ", ".join(filter(None, [operation["procedure"], operation["nhsn"]])) or "Procedure not named"
    return [
        f"{name}, on {operation['operation_date']}. "
        f"The {case.definition.name} period ends on {operation['period_end']}.",
        f"Screen: {case.screened['review']}. Follow-up: {case.screened['follow_up']}.",
        checklist.summary,
        " ".join([f"Infection present at surgery: {checklist.patos}.", *checklist.patos_sources[:1]]),
        *checklist.attribution,
    ]


def evidence(case: Case) -> pl.DataFrame:
    return case.evidence.filter(~pl.col("quiet")).select(
        shown("time").alias("when"), "source", sign="label", detail="detail"
    )


def listings(case: Case) -> list[Listing]:
    criteria = pl.DataFrame(
        [
            {
                "criterion": f"{each.depth} {each.code}: {each.text}",
                "state": each.state,
                "elements": _elements(each),
            }
            for each in case.checklist.criteria
        ]
    )
    history = case.history.select(
        pl.col("created").dt.strftime("%Y-%m-%d %H:%M"),
        *("reviewer", "definition", "infection", "depth", "event_date", "second", "comment"),
    )
    title = f"{case.definition.name} criteria, edition {case.definition.edition}"
    return [
        Listing(title, criteria, case.definition.checked),
        Listing("Evidence", evidence(case)),
        Listing("Reviews", history),
    ]


def section(case: Case) -> Section:
    blocks: list[Block] = [*heading(case), Notice("periop proposes; a reviewer decides."), *listings(case)]
    return Section("", blocks)
