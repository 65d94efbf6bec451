"""pyAKI's worst stage for each stay, and its time. Run in pyAKI's environment, on a folder of CSV files."""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from pyAKI.kdigo import Analyser
from pyAKI.probes import (
    AbsoluteCreatinineProbe,
    CreatinineBaselineMethod,
    RelativeCreatinineProbe,
    UrineOutputProbe,
)
from pyAKI.utils import Dataset, DatasetType

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
urine, creatinine = (
    pd.read_csv(folder / f"{n}.csv", parse_dates=["charttime"]) for n in ("urine", "creatinine")
)
patients = pd.read_csv(folder / "patients.csv")

start = time.perf_counter()
analyser = Analyser(
    [
        Dataset(DatasetType.URINEOUTPUT, urine),
        Dataset(DatasetType.CREATININE, creatinine),
        Dataset(DatasetType.DEMOGRAPHICS, patients),
    ],
    probes=[
        UrineOutputProbe(anuria_limit=0.05),
        AbsoluteCreatinineProbe(),
        RelativeCreatinineProbe(method=CreatinineBaselineMethod.CONSTANT),
    ],
)
# One stay at a time is pyAKI's quickest way: its own loop copies the growing result for every stay.
stages = {int(stay): int(analyser.process_stay(stay)["stage"].max()) for stay in patients["stay_id"]}
print(json.dumps({"seconds": time.perf_counter() - start, "stages": stages}))
