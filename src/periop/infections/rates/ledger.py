"""One row per record, with its infection and how far its review has come. Every table is made from it."""

import polars as pl
from polars import col

from periop.infections.decisions import INFECTION, NO_INFECTION, TO_READ, UNDETERMINED, confirmed
from periop.infections.evidence.rows import first_of
from periop.infections.follow_up import FollowUp
from periop.infections.queue import Review
from periop.infections.rates.denominator import NOT_SAMPLED, Counting, rules

WAITING, WATCHED, UNSEEN = "to read", "under surveillance", "cannot assess"
EVENT = ("depth", "event_date", "patos", "criterion", "organisms", "found_by", "reviewer", "source")
_FEWEST_FOR_A_CUT_POINT = 20


def _progress(rows: pl.DataFrame, queue: pl.DataFrame) -> pl.DataFrame:
    """What the queue says of each record, and of the rows that are counted under it."""
    return (
        queue.join(rows.select("surgery_id", "record"), on="surgery_id")
        .select(
            "record",
            own=col("surgery_id") == col("record"),
            waiting=col("status").is_in(TO_READ).fill_null(False),
            decided=col("decision").is_in([INFECTION, NO_INFECTION]).fill_null(False),
            unseen=(col("decision") == UNDETERMINED).fill_null(col("review") == Review.CANNOT_ASSESS.value),
            from_label=col("decided_from").eq_missing("label"),
            no_contact=col("follow_up") == FollowUp.NO_CONTACT.value,
        )
        .group_by("record")
        .agg(
            col("waiting", "from_label").any(),
            (col("decided", "unseen", "no_contact") & col("own")).any(),
        )
    )


def _reviewed(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds whether anyone has looked for infections in that hospital's month, and in that category.

    A month is reviewed if imported labels span it, or if at least half of the charts that need a
    decision have one. A month with no such chart is as the nearest months that have one, since taking the
    quiet months of a time when nobody read would lower the rate. It is judged whole, because judging
    case by case would select on the outcome.
    """
    counts, month = col("excluded").is_null(), col("month").fill_null("")
    rows = rows.with_columns(
        _done=col("decided") & counts,
        _due=col("open").is_in([WAITING, UNSEEN]).fill_null(False) & counts,
        _labelled=pl.when("from_label").then(month),
    )
    spanned = month.is_between(
        col("_labelled").min().over("hospital"), col("_labelled").max().over("hospital")
    )
    # Labels that include non-infections show for themselves how far into their last month they reach.
    complete = (col("from_label") & ~col("infection")).any().over("hospital")
    spanned &= ~complete | ((month > col("_labelled").min()) & (month < col("_labelled").max())).over(
        "hospital"
    )
    enough = pl.when((col("_done") | col("_due")).any()).then(col("_done").sum() >= col("_due").sum())
    rows = rows.with_columns(_read=enough.over("hospital", "month"))
    read = pl.all_horizontal(
        nearest.fill_null(True).over("hospital", order_by=month)
        for nearest in (col("_read").forward_fill(), col("_read").backward_fill())
    )
    begun = col("_done").any() | ~col("_due").any()
    followed = begun & begun.over("category")
    return rows.with_columns(reviewed=(spanned.fill_null(False) | read) & followed).drop("^_.*$")


def _nnis() -> pl.Expr:
    """A point each for ASA 3 or more, a contaminated or dirty wound, and a long operation."""
    minutes = pl.when(col("excluded").is_null()).then("minutes")
    own = pl.when(minutes.count() >= _FEWEST_FOR_A_CUT_POINT).then(
        (minutes.quantile(0.75) / 60).round().clip(1)
    )
    hours = col("category").replace_strict(rules()["nnis_hours"], default=None, return_dtype=pl.Float64)
    hours = pl.coalesce(hours, pl.when(col("category").is_not_null()).then(own.over("category")))
    points = (col("asa") >= 3, col("wound_class") >= 3, col("minutes") > hours * 60)
    return sum((point.cast(pl.Int8) for point in points), pl.lit(0, pl.Int8))


def ledger(
    rows: pl.DataFrame, queue: pl.DataFrame, decisions: pl.DataFrame, rule: Counting, *, real_dates: bool
) -> pl.DataFrame:
    """`rows` are the denominator job's. A bilateral joint has a second row, with `second_side` true."""
    events = (
        confirmed(decisions)
        .join(rows.select("surgery_id", "record"), on="surgery_id")
        .sort(
            col("depth").replace_strict({"organ/space": 0, "deep": 1, "superficial": 2}, default=3),
            "event_date",
            "surgery_id",
        )
        .unique("record", keep="first")
        .select("record", *EVENT, infection=True)
    )
    if rule.sampled and len(decisions.filter(source="label", infection=False)):
        rows = rows.with_columns(excluded=pl.coalesce("excluded", first_of((~col("labelled"), NOT_SAMPLED))))
    sure = col("infection")
    rows = (
        rows.join(events, left_on="surgery_id", right_on="record", how="left")
        .join(_progress(rows, queue), left_on="surgery_id", right_on="record", how="left")
        .with_columns(
            col("infection", "waiting", "from_label", "decided", "no_contact").fill_null(False),
            col("unseen").fill_null(True),
            month=pl.when(real_dates).then(col("operation_date").dt.strftime("%Y-%m")),
            second_side=False,
        )
        .with_columns(
            open=first_of(
                (sure, None),
                (col("waiting"), WAITING),
                (col("unseen") & ~col("decided"), UNSEEN),
                (col("is_open"), WATCHED),
            ),
            # NHSN splits the time evenly where each side's is not recorded.
            minutes=col("minutes") / (1 + col("bilateral")),
        )
        .pipe(_reviewed)
        .with_columns(nnis=_nnis())
    )
    others = rows.filter("bilateral", col("excluded").is_null()).with_columns(
        *(pl.lit(None, rows.schema[name]).alias(name) for name in EVENT), infection=False, second_side=True
    )
    return pl.concat([rows, others]).sort("operation_date", "incision", "surgery_id", "second_side")
