"""Infection ratios against California's published ones, and the charts on simulated patients."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import periop
from benchmarks.harness import Row, public_data
from periop import stats
from periop.demo import Hospital
from periop.stats.control_charts import cusum

HALF = 0.005 + 1e-9  # published figures have two decimals


def published(folder: Path) -> pl.DataFrame:
    columns = {
        "observed": "Infections_Reported",
        "predicted": "Infections_Predicted",
        "ratio": "SIR",
        "lower": "SIR_CI_95_Lower_Limit",
        "upper": "SIR_CI_95_Upper_Limit",
    }
    files = [
        pl.read_csv(path, infer_schema=False, encoding="utf8-lossy") for path in sorted(folder.glob("*.gz"))
    ]
    numbers = {
        ours: pl.col(theirs).str.replace_all("[, ]", "").cast(pl.Float64, strict=False)
        for ours, theirs in columns.items()
    }
    return pl.concat(rows.select(**numbers) for rows in files).drop_nulls().filter(pl.col("predicted") > 1)


def within_rounding(rows: pl.DataFrame, shift: float) -> np.ndarray:
    """Whether one predicted count that rounds to the published one gives the ratio and both limits.

    Rounding to three decimals and then to two moves each figure's range down by a `shift` of 0.0005.
    """
    means, predicted = stats.sir(rows["observed"], 1.0), rows["predicted"].to_numpy() - shift
    least, most = predicted - HALF, predicted + HALF
    for name in ("ratio", "lower", "upper"):
        mean, printed = getattr(means, name), rows[name].to_numpy() - shift
        least = np.maximum(least, mean / (printed + HALF))
        most = np.minimum(most, np.where(printed > HALF, mean / (printed - HALF), np.inf))
    return least <= most


def _california() -> Row:
    rows = published(public_data("cdph-ssi"))
    once, twice = (within_rounding(rows, shift).mean() for shift in (0, 0.0005))
    return Row(
        "accuracy",
        "Infection ratios and their intervals, predicted above 1",
        f"{twice:.1%} of {len(rows):,} rows",
        "California's published intervals",
        f"{twice:.1%} within rounding to three decimals, then two; {once:.1%} if rounded once",
        "97% within rounding",
        bool(twice >= 0.97),
        "California Department of Public Health, 2021 and 2022. A row agrees if one predicted count that "
        "rounds to the published one gives the published ratio and both limits. That the state rounds "
        "twice is inferred from the rows that otherwise disagree; the range allowed is 0.01 wide either "
        "way.",
    )


def _run_lengths() -> Row:
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(-3.7, 0.9, 4_000_000))
    risks = odds / (1 + odds)
    quiet, doubled = (
        cusum(rng.random(len(odds)) < k * odds / (1 + k * odds), risks).signals.sum() for k in (1, 2)
    )
    return Row(
        "accuracy",
        "Risk-adjusted CUSUM: predicted infections between signals (simulated)",
        f"{risks.sum() / doubled:.0f} when the odds are doubled",
        f"{risks.sum() / quiet:,.0f} when nothing has changed",
        f"{quiet} false signals in {len(odds):,} operations",
        "",
        None,
        f"Risks are known exactly and average {risks.mean():.1%}; odds ratio 2, limit 4.5.",
    )


def _planted() -> Row:
    with TemporaryDirectory() as folder:
        Hospital(20_000, seed=41, notes=False).write(Path(folder, "extract"), "parquet")
        workspace = periop.Workspace(Path(folder, "workspace"))
        workspace.load(Path(folder, "extract"))
        surgeons = workspace.rates("surgeon").drop_nulls("sir")
    planted = surgeons.row(by_predicate=pl.col("surgeon") == "COLO-03", named=True)
    others = surgeons.filter(pl.col("surgeon") != "COLO-03")
    return Row(
        "accuracy",
        "Finding the surgeon with 2.5 times the odds of infection (simulated)",
        "ratio {sir:.2f} ({sir_lower:.2f} to {sir_upper:.2f}): {comparison}".format(**planted),
        f"{(others['comparison'] == 'higher').sum()} of {len(others)} other surgeons read higher",
        planted["comparison"],
        "",
        None,
        "20,000 simulated operations and the site's own risk model, which includes that surgeon's cases "
        "and so understates the ratio. It shows that the parts work together, and no more.",
    )


def measure() -> list[Row]:
    return [_california(), _run_lengths(), _planted()]
