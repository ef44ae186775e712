"""What is learned from the training rows before the first epoch: types, scales and vocabularies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa

from ...columns.arrays import Matrix, to_numpy
from ...errors import DataError, listed
from ...features.labels import decide_target
from ...features.profile import Profile
from ...features.treatment import treat
from ...ludwig.config import Config
from ...ludwig.features import (
    ARRAY_TYPES,
    MISSING,
    NUMBER_ARRAY_TYPES,
    UNKNOWN,
    NetworkFeature,
    Values,
    input_values,
    label_values,
)
from ...ludwig.network_config import has_own_scale, has_percentage_loss, network_config, without_normalization
from ...ludwig.plan import Plan
from ...ludwig.scaling import robust_mean_and_deviation
from ...model.runs import target_in_use
from ...predict.encoding import Encoding, Target
from ...predict.transforms.array import Array
from ...predict.transforms.base import Transform
from ...predict.transforms.category import Category
from ...predict.transforms.derived import Inputs
from ...rows.batches import KEY, concatenated, labels_of
from ...rows.label_columns import label_kind
from ...rows.sampling import place_hashes
from ...rows.splits import Split
from ...spec.builds import version_of
from ...spec.ludwig import LudwigSettings
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData
from ..target_scale import with_limits

_SAMPLED_ROWS = 50_000  # that vocabularies of words, lengths and means are learned from
_MIN_SAMPLED_ROWS, _SAMPLED_BYTES = 2000, 100 << 20
_ADDED_ROWS = 20  # for each column that is constant in the sample


@dataclass(frozen=True)
class NetworkEncoding:
    """All that turns rows into the network's tensors."""

    columns: Encoding  # reads the raw columns, as for XGBoost. Its target is the first target
    targets: list[Target]
    config: Config
    inputs: list[NetworkFeature]
    outputs: list[NetworkFeature]  # one for each target
    metadata: str = ""  # Ludwig's, as JSON
    versions: dict[str, str] = field(default_factory=dict)  # of Ludwig and PyTorch, which only the workers have

    def values(self, batch: pa.Table, inputs: Inputs) -> list[Values]:
        """Of the inputs and then the outputs. `inputs` are the batch's, as `columns` reads them."""
        labels = (
            label_values(feature, target, labels_of(batch, target.name))
            for feature, target in zip(self.outputs, self.targets, strict=True)
        )
        return [*input_values(self.columns, self.inputs, inputs), *labels]


def treat_columns(data: TrainingData, plan: Plan, profile: Profile) -> tuple[list[Transform], dict[str, str]]:
    """The inputs, and why each other column is left out."""
    roles = data.roles.without(data.leaky_columns)
    styles = data.schemas["train"].styles(roles.inputs)
    treatment = treat(roles, profile, data.settings, plan.columns_of_type("number", "binary"), styles, is_fold=False)
    data.context.warn(*treatment.warnings)
    if absent := [column.name for column in treatment.inputs if column.name in data.absent]:
        raise DataError(f"The validation dataset lacks the column(s) {listed(absent)}. Add or rename them.")
    inputs = [
        Array(
            **asdict(column),
            holds_numbers=column.name in plan.columns_of_type(*NUMBER_ARRAY_TYPES),
            has_brackets=column.name in plan.arrays,
        )
        if column.name in plan.columns_of_type(*ARRAY_TYPES)
        else column
        for column in treatment.inputs
    ]
    return inputs, treatment.left_out


def decide_one_target(data: TrainingData, plan: Plan, settings: LudwigSettings, split: Split, name: str) -> Target:
    if name in plan.columns_of_type(*ARRAY_TYPES, "text"):
        return Target(name, plan.types[name], "text", holds_integers=plan.arrays.get(name) == "integer")
    of_target = plan.train_settings(settings, name)
    profile = data.ask(lambda profiles: reduce(Profile.merge, profiles), _label_profile, split, name)
    # The split goes by one target, so a class of another may be in the hold-out alone.
    if "validation" not in data.schemas:
        profile.train.counts |= profile.validation.counts
    earlier = target_in_use(data.context.stores["output"], name)
    target = decide_target(label_kind(data.roles, name, of_target), profile, of_target, of_target.task, earlier)
    if target.task == "regression" and not has_own_scale(plan.output_feature(name), "number", plan.config):
        # An error in percent does not change with the scale, but it does with an offset.
        offset = 0 if has_percentage_loss(plan.output_feature(name), plan.config) else profile.train.mean
        scale = math.hypot(math.sqrt(profile.train.variance), profile.train.mean - offset)
        target = replace(target, offset=offset, scale=scale or 1)
    return with_limits(target, profile.train)


def learn_encoding(
    data: TrainingData, plan: Plan, split: Split, rows: int, inputs: list[Transform], targets: list[Target], epochs: int
) -> NetworkEncoding:
    """`rows` is the number of the split's training rows."""
    config, input_features, output_features = network_config(plan, inputs, targets, rows, epochs)
    unlearned = NetworkEncoding(Encoding(inputs, targets[0]), targets, config, input_features, output_features)
    learned = data.together(_learn, split, rows, unlearned)
    assert learned
    return learned


def _label_profile(worker: Worker, split: Split, target: str) -> Profile:
    profile = Profile({})
    for is_held_out, batch in worker.get(HeldRows).sides(split):
        (profile.validation if is_held_out else profile.train).observe(batch, target)
    return profile


def _learn(worker: Worker, split: Split, rows: int, unlearned: NetworkEncoding) -> NetworkEncoding | None:
    """The first worker learns from a sample of all the workers' rows. The others import Ludwig meanwhile."""
    from ...ludwig.metadata import learn_metadata

    held = worker.get(HeldRows)
    row_bytes = sum(batch.nbytes for batch in held.side(split, False))
    row_bytes = 2 ** round(math.log2(worker.peers.total(np.array([row_bytes]))[0] / rows))
    size = min(max(_SAMPLED_BYTES / row_bytes, _MIN_SAMPLED_ROWS), _SAMPLED_ROWS)
    sample = _gathered(worker, held.sample(split, False, size / rows))
    if size < rows and (constants := _constant_columns(unlearned.columns.read(sample).matrix)):
        # A rare flag is constant in a sample, and would be ignored. So some of the rows that have it are added.
        differing = (_differing_rows(batch, unlearned.columns, constants) for batch in held.side(split, False))
        found = _differing_rows(_gathered(worker, differing), unlearned.columns, constants)
        sample = _in_hash_order(concatenated([sample, found]))
    if worker.peers.rank:
        return None
    inputs = unlearned.columns.read(sample)
    scaled = _with_scales(unlearned, sample, inputs)
    metadata = learn_metadata(scaled.config, scaled.values(sample, inputs), to_numpy(sample[KEY]), _categories(scaled))
    return replace(scaled, metadata=metadata, versions={name: version_of(name) for name in ("ludwig", "torch")})


def _gathered(worker: Worker, batches: Iterable[pa.Table]) -> pa.Table:
    return _in_hash_order(concatenated([part for theirs in worker.peers.gathered(list(batches)) for part in theirs]))


def _in_hash_order(rows: pa.Table) -> pa.Table:
    """Each row once, in a random order that is the same on any number of workers."""
    return rows.take(np.unique(place_hashes(rows), return_index=True)[1])


def _constant_columns(matrix: Matrix) -> dict[int, float]:
    """By index, the usual value of each column that hardly varies. It is NaN for a column without values."""
    return {
        index: np.nan if np.isnan(values).all() else float(np.nanmedian(values))
        for index, values in enumerate(matrix.T)
        if not robust_mean_and_deviation(values)[1]
    }


def _differing_rows(batch: pa.Table, columns: Encoding, constants: dict[int, float]) -> pa.Table:
    """For each constant column, the first rows in hash order that have another value."""
    if not len(batch):
        return batch
    batch = _in_hash_order(batch)
    matrix = columns.read(batch).matrix
    differ = (~np.isnan(matrix[:, index]) & (matrix[:, index] != usual) for index, usual in constants.items())
    return batch.take(np.unique(np.concatenate([np.flatnonzero(rows)[:_ADDED_ROWS] for rows in differ])))


def _with_scales(unlearned: NetworkEncoding, sample: pa.Table, inputs: Inputs) -> NetworkEncoding:
    outputs = [
        one.with_target_scale(labels_of(sample, one.column).to_pylist()) if one.type in NUMBER_ARRAY_TYPES else one
        for one in unlearned.outputs
    ]
    scaled_inputs = [one.with_input_scale(unlearned.columns, inputs) for one in unlearned.inputs]
    in_config = list(unlearned.config["input_features"])
    for index, feature in enumerate(scaled_inputs):
        if feature.is_unscaled and not feature.deviation[0]:  # Ludwig's normalisations fail on a constant
            scaled_inputs[index] = replace(feature, is_unscaled=False)
            in_config[index] = without_normalization(in_config[index])
    config = unlearned.config | {"input_features": in_config}
    return replace(unlearned, config=config, inputs=scaled_inputs, outputs=outputs)


def _categories(encoding: NetworkEncoding) -> dict[int, list[str]]:
    """By the feature's index among the inputs and outputs. The sample may lack some."""
    columns = {column.name: column for column in encoding.columns.inputs if isinstance(column, Category)}
    names = {name: [UNKNOWN, MISSING, *column.vocabulary] for name, column in columns.items()}
    names |= {target.name: target.class_names for target in encoding.targets if target.classes}
    features: Sequence[NetworkFeature] = [*encoding.inputs, *encoding.outputs]
    return {index: names[feature.column] for index, feature in enumerate(features) if feature.type == "category"}
