"""tsfresh, on every core, with the features that periop has too. Arguments as for antropy_signals."""

import os
import sys
import time

import numpy as np
import pandas as pd
from tsfresh import extract_features

SETTINGS = dict.fromkeys(["mean", "minimum", "median", "maximum", "variance", "mean_abs_change"]) | {
    "skewness": None,
    "kurtosis": None,
    "quantile": [{"q": 0.25}, {"q": 0.75}],
    "linear_trend": [{"attr": "slope"}],
    "autocorrelation": [{"lag": lag} for lag in (1, 2, 5, 10)],
    "approximate_entropy": [{"m": 2, "r": 0.2}],
}

if __name__ == "__main__":
    windows = np.load(sys.argv[1])["60"]
    long = pd.DataFrame({"id": np.repeat(np.arange(len(windows)), 60), "x": windows.ravel()})
    options = {"column_id": "id", "default_fc_parameters": SETTINGS, "disable_progressbar": True}
    extract_features(long[:120], n_jobs=0, **options)
    seconds = []
    for jobs in (0, os.cpu_count()):
        start = time.perf_counter()
        found = extract_features(long, n_jobs=jobs, **options)
        seconds.append(time.perf_counter() - start)
    np.savez(sys.argv[2], seconds=min(seconds), **{name[3:]: found[name].to_numpy() for name in found})
