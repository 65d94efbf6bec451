"""The model for one stage of an operation: before incision, during it, or at closure."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from periop.forecasts.features import Table
from periop.learn.model import Model, corrected
from periop.signals.network import Network
from periop.signals.shapelets import shapelet_distance

SHAPELETS, NETWORK = "shapelets", "network"
SHAPE = "shape of the vital signs"
NETWORK_SCORE = "network log-odds"


@dataclass(frozen=True)
class NamedShapelet:
    name: str
    signal: int
    """Its place among the monitored signals."""
    shape: np.ndarray
    separation: float


@dataclass(frozen=True)
class Learned:
    """The features that were themselves learned from outcomes."""

    shapelets: list[NamedShapelet] = field(default_factory=list)
    network: Network | None = None

    def families(self, grids: np.ndarray) -> dict[str, list[pl.Series]]:
        lines = {each.signal: grids[:, :, each.signal].astype(np.float64) for each in self.shapelets}
        found = {
            SHAPELETS: {
                each.name: shapelet_distance(lines[each.signal], each.shape) for each in self.shapelets
            }
        }
        if self.network:
            responses = self.network.responses(grids).T
            found[NETWORK] = {f"{SHAPE}: filter {at + 1}": values for at, values in enumerate(responses)}
        return {
            family: [
                pl.Series(name, values.astype(np.float32), nan_to_null=True)
                for name, values in columns.items()
            ]
            for family, columns in found.items()
            if columns
        }

    def added_to(self, table: Table) -> Table:
        found = self.families(table.grids)
        features = table.features.hstack([column for columns in found.values() for column in columns])
        names = {family: [column.name for column in columns] for family, columns in found.items()}
        return Table(table.about, features, table.grids, table.families | names)


@dataclass(frozen=True)
class Stage:
    model: Model
    learned: Learned
    inputs: list[str]
    """The model's own or, where the network is the model, the network's."""
    typical: dict[str, float | str | None]
    """The usual value of each input that can be a reason."""
    threshold: float = 1.0
    knows_unmonitored: bool = True
    """Whether training saw enough operations without vital signs to judge another."""

    def for_model(self, features: pl.DataFrame) -> pl.DataFrame:
        """`features` include the learned ones."""
        if self.learned.network and self.model.inputs == [NETWORK_SCORE]:
            return network_score(self.learned.network, features[self.inputs])
        return features[self.inputs]

    def risk(self, features: pl.DataFrame) -> np.ndarray:
        return self.model.risk(self.for_model(features))

    def recalibrated(self, shift: float, slope: float) -> Self:
        """With this line applied to its log-odds. The threshold moves too, and flags the same rows."""
        old_shift, old_slope = self.model.correction or (0.0, 1.0)
        model = replace(self.model, correction=(shift + slope * old_shift, slope * old_slope))
        return replace(self, model=model, threshold=float(corrected(self.threshold, shift, slope)))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"learned": asdict(self.learned)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        shapelets, network = state["learned"]["shapelets"], state["learned"]["network"]
        learned = Learned([NamedShapelet(**each) for each in shapelets], network and Network(**network))
        return replace(cls(**state), learned=learned)


def network_score(network: Network, inputs: pl.DataFrame) -> pl.DataFrame:
    filters = [name for name in inputs.columns if name.startswith(SHAPE)]
    facts = inputs.drop(filters).to_numpy().reshape(len(inputs), inputs.width - len(filters))
    return pl.DataFrame({NETWORK_SCORE: network.log_odds(inputs[filters].to_numpy(), facts)})
