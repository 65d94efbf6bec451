"""Labelled rows from a known rule, for the tests of learning."""

import numpy as np
import polars as pl


def patients(rows=300, seed=0, level=-1.0):
    """A frame with numbers, text and gaps, and `died`, whose log-odds are linear in age and site."""
    random = np.random.default_rng(seed)
    age, site = random.normal(60, 12, rows).round(1), random.choice(["hip", "knee", "colon"], rows)
    died = random.logistic(size=rows) < (age - 60) / 6 + 2 * (site == "colon") + level
    albumin = pl.Series(random.normal(38, 5, rows).round(1)).set(pl.Series(random.random(rows) < 0.2), None)
    return pl.DataFrame(
        {"age": age, "site": site, "albumin": albumin, "urgent": random.random(rows) < 0.3, "died": died * 1}
    )


def dataset(rows=300, seed=0, level=-1.0, **extras):
    from periop.learn import Dataset

    frame = patients(rows, seed, level)
    return Dataset(frame.drop("died"), frame["died"], "died", **extras)
