"""antropy on the windows in argv[1]; its answers and warm times go to argv[2]."""

import sys
import time

import antropy
import numpy as np

results = {}
for name, windows in np.load(sys.argv[1]).items():
    for measure, runs in (("sample_entropy", 1), ("app_entropy", 1), ("detrended_fluctuation", 5)):
        function, seconds = getattr(antropy, measure), []
        function(windows[0])
        for _ in range(runs):
            start = time.perf_counter()
            results[f"{measure} {name}"] = [function(window) for window in windows]
            seconds.append(time.perf_counter() - start)
        results[f"{measure} {name} seconds"] = np.median(seconds)
np.savez(sys.argv[2], **results)
