"""Ludwig's preprocessing and its network, on batches of rows. Written against Ludwig 0.17.10."""

import json
import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from ludwig.api import LudwigModel
from ludwig.backend import LOCAL_BACKEND
from ludwig.data import preprocessing
from ludwig.error import ConfigValidationError
from ludwig.features.feature_registries import update_config_with_metadata
from ludwig.features.number_feature import get_transformer
from ludwig.utils.data_utils import NumpyEncoder
from ludwig.utils.tokenizers import get_tokenizer_from_registry

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS
from ..errors import ModelError, SettingsError
from .config import CONFIG, Config
from .features import UNKNOWN, Values
from .files import HYPERPARAMETERS, METADATA, Files, read_folder, write_folder

# A structured array with a row for each of the table's rows, and a field for each feature's tensor.
Records = Vector

_ROWS_AT_ONCE = 128
_START, _STOP, _PADDING = "<SOS>", "<EOS>", "<PAD>"


class Network:
    """Features are told by their place in the config: first the inputs, then the outputs."""

    def __init__(self, model: Any) -> None:
        self.ludwig, config = model, model.config_obj
        self._inputs, self._outputs = config.input_features.to_list(), config.output_features.to_list()
        self.input_fields: list[str] = [feature["proc_column"] for feature in self._inputs]
        self.output_names: list[str] = [feature["name"] for feature in self._outputs]

    @classmethod
    def untrained(cls, config: Config, metadata: str) -> "Network":
        """It can convert rows, and has no weights yet. `metadata` is from `learn_metadata`."""
        model = _ludwig_model(config)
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
        model.model.to("cuda" if torch.cuda.is_initialized() else "cpu").eval()  # a GPU only where it has trained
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

    def records(self, values: Sequence[Values]) -> Records:
        """`values` are those of the inputs, and for training also of the outputs. There must be a row."""
        tensors, metadata = {}, self.ludwig.training_set_metadata
        for feature, own in zip([*self._inputs, *self._outputs], values, strict=False):
            column = _filled(feature, own, metadata[feature["name"]]["preprocessing"])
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
            parts.append([predicted[one["name"]][_wanted(one["type"])].cpu().numpy() for one in self._outputs])
            heartbeat()
        return [np.concatenate(of_output) for of_output in zip(*parts, strict=True)]

    def vocabulary(self, number: int) -> list[str]:
        """The classes or tokens of that output, in the network's order."""
        return list(self.ludwig.training_set_metadata[self._outputs[number]["name"]]["idx2str"])

    def numbers(self, number: int, outputs: Vector) -> Vector:
        """Of a numeric output, without the normalisation that the config may have."""
        metadata = self.ludwig.training_set_metadata[self._outputs[number]["name"]]
        return np.asarray(get_transformer(metadata, metadata["preprocessing"]).inverse_transform(outputs), np.float64)

    def tokens(self, number: int, outputs: Matrix) -> list[list[str]]:
        """Of a set, a sequence or a text."""
        feature, vocabulary = self._outputs[number], np.array(self.vocabulary(number), object)
        if feature["type"] == "set":
            rows = [vocabulary[row >= feature["threshold"]].tolist() for row in outputs]
        else:
            ended = [[*vocabulary[row], _STOP] for row in outputs]
            rows = [row[: row.index(_STOP)] for row in ended]
        return [[token for token in row if token not in (UNKNOWN, _START, _PADDING)] for row in rows]


def learn_metadata(config: Config, sample: Sequence[Values], categories: Mapping[int, list[str]]) -> str:
    """Ludwig's vocabularies, lengths and means, as JSON. `categories` are those of all the rows, by feature."""
    whole = _ludwig_model(config).config_obj.to_dict()
    metadata: dict[str, Any] = {}
    features = [*whole["input_features"], *whole["output_features"]]
    for number, (feature, values) in enumerate(zip(features, sample, strict=True)):
        name, column = feature["name"], {feature["column"]: pd.Series(values, dtype=object)}
        options = preprocessing.build_preprocessing_parameters(column, [feature], {}, LOCAL_BACKEND)
        column = _filled(feature, values, options[name])
        preprocessing.build_metadata(whole, metadata, options, column, [feature], LOCAL_BACKEND)
        own = metadata[name]
        if feature["type"] == "vector":
            own["vector_size"] = len(values[0].split())
        elif number in categories:
            is_capped = number < len(whole["input_features"]) and len(categories[number]) > options[name]["most_common"]
            _set_vocabulary(own, [*own["idx2str"], *categories[number][: 2 if is_capped else None]])
        elif "idx2str" in own and options[name]["tokenizer"] != "hf_tokenizer" and not options[name].get("vocab_file"):
            _set_vocabulary(own, _without_rare_tokens(own["idx2str"], values, options[name]))
    return json.dumps(metadata, cls=NumpyEncoder)


def set_threads(count: int) -> None:
    torch.set_num_threads(count)


def _ludwig_model(config: Config) -> Any:
    try:
        return LudwigModel(config, logging.ERROR, backend="local")
    except (ConfigValidationError, ValueError, TypeError, LookupError) as error:
        raise _refusal(error) from error


def _refusal(error: Exception) -> SettingsError:
    return SettingsError(f"Ludwig refuses the config: {' '.join(str(error).split())[:800]} Correct {CONFIG}.")


def _filled(feature: Mapping[str, Any], values: Values, options: Mapping[str, Any]) -> dict[str, Any]:
    """The feature's column, as Ludwig has it after its first two steps."""
    column = {feature["column"]: pd.Series(values, dtype=object)}
    preprocessing.handle_missing_values(column, feature, options, LOCAL_BACKEND)
    preprocessing.cast_columns(column, [feature], LOCAL_BACKEND)
    return column


def _without_rare_tokens(vocabulary: list[str], texts: Values, options: Mapping[str, Any]) -> list[str]:
    """A word that only one or two rows have may be a name, and must not be stored."""
    tokenize = get_tokenizer_from_registry(options["tokenizer"])(ngram_size=options.get("ngram_size"))
    rows = Counter(token for text in texts for token in set(tokenize(text.lower() if options["lowercase"] else text)))
    special = (UNKNOWN, _START, _STOP, _PADDING, options.get("unknown_symbol"), options.get("padding_symbol"))
    return [token for token in vocabulary if token in special or rows[token] >= MIN_ROWS]


def _set_vocabulary(metadata: dict[str, Any], tokens: list[str]) -> None:
    tokens = list(dict.fromkeys(tokens))
    metadata |= {"idx2str": tokens, "str2idx": {token: n for n, token in enumerate(tokens)}, "vocab_size": len(tokens)}
    for key in ("str2freq", "str2idf"):
        if metadata.get(key):
            metadata[key] = {token: metadata[key].get(token, 0) for token in tokens}


def _wanted(output_type: str) -> str:
    return "probabilities" if output_type in ("binary", "category", "set") else "predictions"


def _asks_for_code(stored: object) -> bool:
    """Whether it has `trust_remote_code` at any level. In a vocabulary, that is only a word."""
    if isinstance(stored, dict):
        inner = (value for key, value in stored.items() if key not in ("str2idx", "str2freq", "str2idf"))
        return bool(stored.get("trust_remote_code")) or any(map(_asks_for_code, inner))
    return isinstance(stored, list) and any(map(_asks_for_code, stored))
