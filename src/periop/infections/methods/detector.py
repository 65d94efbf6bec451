"""What every method of detecting infection provides."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import polars as pl

from periop.learn.dataset import Dataset
from periop.learn.methods import Method
from periop.records import Context


class Detector(ABC):
    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, method: Method, context: Context) -> Self: ...

    @abstractmethod
    def risk(self, features: pl.DataFrame) -> np.ndarray:
        """NaN for a case that lacks what the method reads."""

    @abstractmethod
    def tables(self, features: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """What it learned, for the report."""

    def parts(self, features: pl.DataFrame) -> dict[str, np.ndarray]:
        """The scores of any sub-models, to be validated beside it."""
        return {}

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)
