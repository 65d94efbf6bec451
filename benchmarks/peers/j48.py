"""Runs WEKA's J48 (Debian's `weka`) as a program, for the two C4.5 benchmarks."""

import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import MissingDataError

JAR = Path("/usr/share/java/weka.jar")


def run(table: Path, *options: str, learner: str = "trees.J48") -> str:
    if not JAR.exists():
        raise MissingDataError("WEKA is not installed: apt install weka")
    command = ["java", "-Xmx2g", "-cp", str(JAR), f"weka.classifiers.{learner}", "-t", str(table), *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def write_arff(frame: pl.DataFrame, path: Path) -> Path:
    kinds = ["{" + ",".join(kind.categories) + "}" if kind == pl.Enum else "numeric" for kind in frame.dtypes]
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame.columns, kinds, strict=True))
    path.write_text(
        f"@relation table\n{header}@data\n{frame.write_csv(include_header=False, null_value='?')}"
    )
    return path


def lines(tree: str) -> list[list[str | float]]:
    """A printed tree as words and numbers, so that 2.0 equals 2."""
    return [
        [float(word) if re.fullmatch(r"-?[\d.]+", word) else word for word in re.findall(r"[^\s:()/]+", line)]
        for line in tree.strip().splitlines()
    ]


def same_tree(printed: str, text: str) -> bool:
    """Whether J48's output shows this tree: the same tests and verdicts, and counts equal within rounding."""
    theirs, ours = lines(printed.split("------------------")[1].split("Number of Leaves")[0]), lines(text)
    return [len(line) for line in theirs] == [len(line) for line in ours] and all(
        a == b
        or (
            isinstance(a, float)
            and isinstance(b, float)
            and abs(a - b) < (1e-6 if before in ("<=", ">") else 0.0101)
        )
        for their, our in zip(theirs, ours, strict=True)
        for before, a, b in zip(["", *their], their, our, strict=False)
    )


def accuracy(printed: str) -> float:
    return float(re.findall(r"Correctly Classified Instances\s+\S+\s+([\d.]+)", printed)[-1]) / 100


def folds(labels: pl.Series, scratch: Path) -> np.ndarray:
    """The fold that WEKA's ten-fold cross-validation gives each row, read from numbered predictions."""
    numbered = write_arff(labels.alias("class").to_frame().with_row_index(), scratch)
    printed = run(numbered, "-x", "10", "-p", "1", learner="rules.ZeroR")
    places, rows = np.array(re.findall(r"(?m)^\s*(\d+) .*\((\d+)\)\s*$", printed), int).T
    return (places == 1).cumsum()[rows.argsort()]
