"""Antibiotic courses that begin or go on after prophylaxis would have ended."""

import polars as pl

from periop import terms
from periop.infections.evidence.rows import as_evidence, first_of
from periop.infections.periods import neighbours
from periop.infections.watch import Watch
from periop.timeline import day_number

_LAST_PROPHYLAXIS_DAY = 1
_PROLONGED_TO_DAY = 4
_BREAK_DAYS = 2  # without a dose, after which the same agent is a new course


def dosed(watch: Watch) -> pl.DataFrame:
    """The systemic antibacterials given or ordered in each period, with `end_day` and `oral`."""
    rows = watch.records["medications"].filter(pl.col("status").ne_missing("held"))
    names = ["drug", "route"]
    resolved = terms.read_antibacterials(rows.select(names).unique(), watch.context.taught).filter(
        pl.col("agent").is_not_null(), pl.col("systemic").fill_null(True)
    )
    absorbed = pl.col("agent").is_in([name for name, agent in terms.AGENTS.items() if agent.oral_absorbed])
    stated = pl.col("route_class").ne_missing("unresolved") & pl.col("route_class").is_not_null()
    agents = resolved.select(
        *names,
        "agent",
        "drug_class",
        oral=pl.when(stated).then(pl.col("route_class") == "oral").otherwise(absorbed),
    )
    doses = rows.select(
        *names,
        "patient_id",
        "time",
        "time_precision",
        "end_time",
        "end_time_precision",
        "indication",
        "status",
    ).join(agents, on=names, nulls_equal=True)
    return watch.during(doses, "last_day", until="end_time", days_before=_BREAK_DAYS).with_columns(
        end_day=pl.max_horizontal("day", day_number("end_time")).clip(upper_bound=pl.col("last_day"))
    )


def courses(watch: Watch) -> pl.DataFrame:
    """Unbroken runs of one agent, each with its `kind` of evidence, if it is any."""
    says = watch.triggers.says
    doses = watch.view(dosed)
    reasons = doses.select(pl.col("indication").unique()).with_columns(
        reason=first_of(
            (says("indication", "prophylaxis_indication"), "prophylaxis"),
            (says("indication", "wound_indication"), "wound"),
            (says("indication", "other_indication"), "elsewhere"),
            (says("indication", "abscess_indication"), "abscess"),
        )
    )
    reached = pl.col("end_day").cum_max().shift().over("surgery_id", "agent")
    other_days = (
        watch.records.derived(neighbours)
        .lazy()
        .group_by("surgery_id")
        .agg(other_days=day_number("other_incision_time"))
    )
    reason, day, end_day = pl.col("reason"), pl.col("day"), pl.col("end_day")
    brief = end_day - day <= _LAST_PROPHYLAXIS_DAY
    # Tablets that take over from a treatment running since surgery are the same course.
    running_to = pl.when(day <= _LAST_PROPHYLAXIS_DAY).then(end_day).max().over("surgery_id")
    stepped_down = (
        pl.col("oral") & (running_to > _LAST_PROPHYLAXIS_DAY) & (day <= running_to + 1)
    ).fill_null(False)
    new = (day > _LAST_PROPHYLAXIS_DAY) & ~pl.col("for_prophylaxis") & ~stepped_down
    kind = first_of(
        (pl.col("for_wound") & (end_day > _LAST_PROPHYLAXIS_DAY), "wound_antibiotics"),
        (end_day <= _LAST_PROPHYLAXIS_DAY, None),
        (pl.col("for_elsewhere"), "antibiotics_elsewhere"),
        (brief & (pl.col("for_prophylaxis") | pl.col("other_days").list.contains(day)), None),
        (new & pl.col("for_abscess"), "abscess_antibiotics"),
        (new, "new_antibiotics"),
        (end_day >= _PROLONGED_TO_DAY, "prolonged_antibiotics"),
    )
    return (
        doses.lazy()
        .filter((end_day.max() > _LAST_PROPHYLAXIS_DAY).over("surgery_id"))
        .join(reasons.lazy(), on="indication", how="left")
        .sort("surgery_id", "agent", "time", "time_precision", "indication")
        .with_columns(course=(day - reached > _BREAK_DAYS).fill_null(True).cum_sum())
        .with_columns(wound_indication=pl.when(reason == "wound").then("indication"))
        .group_by("course")
        .agg(
            pl.first("surgery_id", "agent", "time", "time_precision", "day"),
            end_day.max(),
            end_time=pl.max_horizontal("time", "end_time").max(),
            oral=pl.col("oral").all(),
            indication=pl.coalesce(
                pl.col("wound_indication").first(ignore_nulls=True),
                pl.col("indication").last(ignore_nulls=True),
            ),
            only_ordered=(pl.col("status") == "ordered").fill_null(False).all(),
            for_wound=((reason == "wound") & (day > _LAST_PROPHYLAXIS_DAY)).any(),
            for_abscess=(reason == "abscess").any(),
            for_elsewhere=((reason == "elsewhere") | (pl.col("drug_class") == "urinary")).any(),
            for_prophylaxis=(reason == "prophylaxis").fill_null(False).all(),
        )
        .join(other_days, on="surgery_id", how="left")
        .with_columns(kind=kind)
        .collect()
    )


def evidence(watch: Watch) -> list[pl.LazyFrame]:
    days = pl.col("end_day") - pl.col("day") + 1
    detail = pl.concat_str(
        "agent",
        pl.when("only_ordered").then(pl.lit(" ordered")),
        pl.when(days > 1).then(pl.format(" for {} days", days)),
        pl.format(", {}", "indication"),
        ignore_nulls=True,
    )
    return [as_evidence(watch.view(courses), pl.col("kind"), detail, end_day=pl.col("end_day"))]
