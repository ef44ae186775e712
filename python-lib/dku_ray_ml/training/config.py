"""What an effort chooses: all that `fit` needs to train the same model on any rows."""

from dataclasses import dataclass, field, replace

from ..metrics.records import Parameters
from ..model.documents import SearchRecord, TrialRecord
from ..predict.encoding import Encoding
from ..predict.transforms.derived import Derived
from .boosting.schedule import Schedule


@dataclass(frozen=True)
class Feature:
    """A feature by its column's name, since its position in the matrix can differ between two fits."""

    column: str
    part: int  # a date makes several features, such as its month and its weekday

    @classmethod
    def at(cls, index: int, encoding: Encoding) -> "Feature":
        name = encoding.columns[index].name
        return cls(name, index - encoding.places[name])

    def index_in(self, encoding: Encoding) -> int:
        return encoding.places[self.column] + self.part


@dataclass(frozen=True)
class DerivedFeature:
    """A transform that is not fitted yet, such as a target encoder or a ratio, with the features that it reads."""

    transform: Derived
    sources: list[Feature]

    @classmethod
    def of(cls, transform: Derived, encoding: Encoding) -> "DerivedFeature":
        return cls(transform, [Feature.at(index, encoding) for index in transform.sources])

    def transform_for(self, encoding: Encoding) -> Derived:
        return replace(self.transform, sources=[source.index_in(encoding) for source in self.sources])


@dataclass(frozen=True)
class FeaturePlan:
    derived: list[DerivedFeature] = field(default_factory=list)
    dropped: list[Feature] = field(default_factory=list)  # categories that the trees see only through their encoder
    is_log_scale: bool = False  # the search chose a loss whose margin is the logarithm of the prediction

    def adding(self, derived: list[DerivedFeature]) -> "FeaturePlan":
        return replace(self, derived=self.derived + derived)

    def applied_to(self, encoding: Encoding, fitted: list[Derived]) -> Encoding:
        """`fitted` has the fitted transform of each derived feature."""
        unused = [feature.index_in(encoding) for feature in self.dropped]
        return replace(encoding, derived=fitted, unused=unused, is_log_scale=self.is_log_scale)


@dataclass(frozen=True)
class MemberConfig:
    """One booster of the model."""

    parameters: Parameters  # for XGBoost. One that the user has set wins over the one here
    rounds: int
    label: str = ""  # for the report


@dataclass(frozen=True)
class ModelConfig:
    features: FeaturePlan
    members: list[MemberConfig]  # one, unless the model is a blend, which averages their margins
    threshold: float | None = None  # for two classes, if it is chosen already

    block_count: int = 1  # above 1, each round reads one of this many parts of the rows. See data/blocks.py
    early_stopping_share: float = 0.0  # of the training rows, set aside by `quick` and for a sampled table
    schedule: Schedule | None = None  # of `quick`: it adapts the learning rate and the depth to the loss on those rows
    patience: int = 0  # the user's `early_stopping_rounds`, in the fit on an inner split that finds the best round
    has_flexible_rounds: bool = False  # `fit` may cut them for the budget, or add some if the target's mean has moved

    # How it was chosen, for the report.
    search: SearchRecord | None = None
    trials: list[TrialRecord] = field(default_factory=list)

    @property
    def is_cut_short(self) -> bool:
        """The time budget ended its search or its fit early, or made the fit shorter."""
        return bool(self.search and self.search["is_cut_short"])
