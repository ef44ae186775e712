"""Ludwig's preprocessing and its network, on batches of rows. Written against Ludwig 0.17.10."""

import json
import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from ludwig.api import LudwigModel
from ludwig.backend import LOCAL_BACKEND
from ludwig.config_validation import validation
from ludwig.data import preprocessing
from ludwig.error import ConfigValidationError
from ludwig.features.feature_registries import update_config_with_metadata
from ludwig.features.number_feature import get_transformer

from ..columns.arrays import Matrix, Vector
from ..errors import ModelError, SettingsError
from .config import CONFIG, Config
from .features import UNKNOWN, Values
from .files import HYPERPARAMETERS, METADATA, Files, read_folder, write_folder

# A structured array with a row for each of the table's rows, and a field for each feature's tensor.
Records = Vector

_ROWS_AT_ONCE = 128
START, STOP, PADDING = "<SOS>", "<EOS>", "<PAD>"

# Ludwig checks its own schema again for every config, which takes seconds. This checks only the config.
validation.validate = lambda instance, schema, cls: cls(schema).validate(instance)


class Network:
    """A feature is identified by its index in the config: first the inputs, then the outputs."""

    def __init__(self, model: Any) -> None:
        self.ludwig, config = model, model.config_obj
        self._inputs, self._outputs = config.input_features.to_list(), config.output_features.to_list()
        self.input_fields: list[str] = [feature["proc_column"] for feature in self._inputs]
        self.output_names: list[str] = [feature["name"] for feature in self._outputs]

    @classmethod
    def untrained(cls, config: Config, metadata: str) -> "Network":
        """It can convert rows, and has no weights yet. `metadata` is from `learn_metadata`."""
        model = ludwig_model(config)
        model.training_set_metadata = json.loads(metadata)
        try:
            update_config_with_metadata(model.config_obj, model.training_set_metadata)
        except ValueError as error:
            raise _refusal(error) from error
        return cls(model)

    @classmethod
    def load(cls, files: Files) -> "Network":
        """The files are JSON and safetensors, so loading runs nothing that was stored."""
        for name in (HYPERPARAMETERS, METADATA):
            if _asks_for_code(json.loads(files[name])):
                raise ModelError(f"The run's {name} asks to run other code, so it was not loaded. Train again.")
        with tempfile.TemporaryDirectory() as folder:
            write_folder(folder, files)
            model = LudwigModel.load(folder, backend="local")
        model.model.to(
            "cuda" if torch.cuda.is_initialized() else "cpu"
        ).eval()  # only a training worker has started CUDA
        return cls(model)

    def reset_weights(self, seed: int) -> None:
        try:
            self.ludwig.model = LudwigModel.create_model(self.ludwig.config_obj, seed)
        except (ValueError, OSError) as error:
            raise _refusal(error) from error

    def save(self) -> Files:
        with tempfile.TemporaryDirectory() as folder:
            self.ludwig.save(folder)
            return read_folder(folder)

    def check_loads(self) -> None:
        """Ludwig trains some encoders that it cannot load again. Find that out before the first epoch."""
        try:
            Network.load(self.save())
        except (ConfigValidationError, RuntimeError, ValueError) as error:
            raise SettingsError(
                f"Ludwig cannot load a saved network with the encoders in {CONFIG}: {str(error)[:300]} Choose another "
                "encoder. For a pretrained model, that is auto_transformer."
            ) from error

    def records(self, values: Sequence[Values]) -> Records:
        """`values` are those of the inputs, and for training also of the outputs. There must be a row."""
        tensors, metadata = {}, self.ludwig.training_set_metadata
        for feature, of_feature in zip([*self._inputs, *self._outputs], values, strict=False):
            column = filled_column(feature, of_feature, metadata[feature["name"]]["preprocessing"])
            (built,) = preprocessing.build_data(column, [feature], metadata, LOCAL_BACKEND, True).values()
            tensors[feature["proc_column"]] = np.stack(list(built)) if built.dtype == object else built.to_numpy()
        records = np.empty(len(values[0]), [(name, one.dtype, one.shape[1:]) for name, one in tensors.items()])
        for name, tensor in tensors.items():
            records[name] = np.nan_to_num(tensor)  # the sample may have had no value to take a mean of
        return records

    def outputs(self, records: Records, heartbeat: Callable[[], None]) -> list[Matrix]:
        """For each output: its probabilities, or else its numbers or tokens as the network gives them."""
        model, parts = self.ludwig.model, list[list[Matrix]]()
        device = next(model.parameters()).device
        for start in range(0, len(records), _ROWS_AT_ONCE):
            batch = records[start : start + _ROWS_AT_ONCE]
            inputs = {
                name: torch.from_numpy(batch[feature.proc_column].copy()).to(device)
                for name, feature in model.input_features.items()
            }
            with torch.no_grad():
                predicted = model.predictions(inputs)
            parts.append([predicted[one["name"]][_prediction_key(one["type"])].cpu().numpy() for one in self._outputs])
            heartbeat()
        return [np.concatenate(of_output) for of_output in zip(*parts, strict=True)]

    def vocabulary(self, index: int) -> list[str]:
        """The classes or tokens of that output, in the network's order."""
        return list(self.ludwig.training_set_metadata[self._outputs[index]["name"]]["idx2str"])

    def numbers(self, index: int, outputs: Vector) -> Vector:
        """Of a numeric output, without the normalisation that the config may have."""
        metadata = self.ludwig.training_set_metadata[self._outputs[index]["name"]]
        return np.asarray(get_transformer(metadata, metadata["preprocessing"]).inverse_transform(outputs), np.float64)

    def tokens(self, index: int, outputs: Matrix) -> list[list[str]]:
        """Of a set, a sequence or a text."""
        feature, vocabulary = self._outputs[index], np.array(self.vocabulary(index), object)
        if feature["type"] == "set":
            rows = [vocabulary[row >= feature["threshold"]].tolist() for row in outputs]
        else:
            ended = [[*vocabulary[row], STOP] for row in outputs]
            rows = [row[: row.index(STOP)] for row in ended]
        return [[token for token in row if token not in (UNKNOWN, START, PADDING)] for row in rows]


def set_threads(count: int) -> None:
    torch.set_num_threads(count)


def ludwig_model(config: Config) -> Any:
    try:
        return LudwigModel(config, logging.ERROR, backend="local")
    except (ConfigValidationError, ValueError, TypeError, LookupError) as error:
        raise _refusal(error) from error


def _refusal(error: Exception) -> SettingsError:
    return SettingsError(f"Ludwig refuses the config: {' '.join(str(error).split())[:800]} Correct {CONFIG}.")


def filled_column(feature: Mapping[str, Any], values: Values, options: Mapping[str, Any]) -> dict[str, Any]:
    """The feature's column, after Ludwig has filled its missing values and cast it to the feature's type."""
    column = {feature["column"]: pd.Series(values, dtype=object)}
    preprocessing.handle_missing_values(column, feature, options, LOCAL_BACKEND)
    preprocessing.cast_columns(column, [feature], LOCAL_BACKEND)
    return column


def _prediction_key(output_type: str) -> str:
    return "probabilities" if output_type in ("binary", "category", "set") else "predictions"


def _asks_for_code(stored: object) -> bool:
    """Whether it has `trust_remote_code` at any level. In a vocabulary, that is only a word."""
    if isinstance(stored, dict):
        inner = (value for key, value in stored.items() if key not in ("str2idx", "str2freq", "str2idf"))
        return bool(stored.get("trust_remote_code")) or any(map(_asks_for_code, inner))
    return isinstance(stored, list) and any(map(_asks_for_code, stored))
