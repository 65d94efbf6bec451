"""The notes paper's two tasks: prediction from the operative note, and detection from 30 days of notes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from periop.errors import InputError
from periop.infections.evidence.notes import written
from periop.infections.methods import inputs
from periop.infections.methods.detector import Detector
from periop.infections.watch import Watch
from periop.learn.dataset import Dataset
from periop.learn.files import storable
from periop.learn.methods import Method
from periop.notes import classifier
from periop.records import Context

TASKS = {"notes": "detection", "operative-note": "prediction"}
_OPTIONS = {"classifier": "logistic", "findings": True, "candidates": 20, "folds": 10}
_PHRASE_CASES = 300


def features(watch: Watch, task: str) -> pl.DataFrame:
    rows = (
        watch.view(written).filter(pl.col("operative") | pl.col("after")).sort("surgery_id", "time", "note")
    )
    texts = watch.records["notes"].select("text", pl.col("language").fill_null(watch.context.language))[
        rows["note"]
    ]
    listed = rows.select("operative", case="surgery_id", day=pl.col("day").cast(pl.Float64)).hstack(texts)
    joined = classifier.task_texts(listed, task).rename({"case": "surgery_id"})
    return inputs.joined_to(watch.periods.select("surgery_id"), joined).with_columns(
        pl.col("language").fill_null(watch.context.language)
    )


@storable("infections.notes")
@dataclass(frozen=True)
class NotesDetector(Detector):
    model: classifier.NoteClassifier
    search: dict[str, list[Any]]

    @classmethod
    def fit(cls, dataset: Dataset, method: Method, context: Context) -> Self:
        options: dict[str, Any] = _OPTIONS | method.options
        if set(options) != set(_OPTIONS) or any(
            type(options[name]) is not type(usual) for name, usual in _OPTIONS.items()
        ):
            usual = ", ".join(f"{name}={str(value).lower()}" for name, value in _OPTIONS.items())
            raise InputError(
                f"The {method.name} method takes these options, shown with their defaults: {usual}."
            )
        training = classifier.train(
            dataset.features["text"],
            dataset.codes,
            dataset.groups,
            task=TASKS[method.name],
            method=options["classifier"],
            language=dataset.features["language"],
            with_findings=options["findings"],
            taught=context.taught,
            candidates=options["candidates"],
            folds=options["folds"],
            seed=method.seed,
        )
        return cls(training.model, training.search.head(5).to_dict(as_series=False))

    def risk(self, features: pl.DataFrame) -> np.ndarray:
        return self.model.risk(features["text"], features["language"])

    def tables(self, features: pl.DataFrame) -> dict[str, pl.DataFrame]:
        phrases = (
            self.model.phrases(features["text"].drop_nulls().head(_PHRASE_CASES))
            .group_by("phrase")
            .agg(cases=pl.len(), mean_effect=pl.mean("effect"))
            .sort(pl.col("cases") * pl.col("mean_effect").abs(), "phrase", descending=[True, False])
        )
        return {
            "The phrases that moved scores most": phrases.head(20),
            "The search's best candidates": pl.DataFrame(self.search),
        }

    def to_state(self) -> dict[str, Any]:
        return {"model": self.model.to_state(), "search": self.search}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(classifier.NoteClassifier.from_state(state["model"]), state["search"])
