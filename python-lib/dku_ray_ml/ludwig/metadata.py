"""Ludwig's `training_set_metadata`, without the values of single rows. Written against Ludwig 0.17.10."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from ludwig.backend import LOCAL_BACKEND
from ludwig.data import preprocessing
from ludwig.utils.data_utils import NumpyEncoder
from ludwig.utils.tokenizers import get_tokenizer_from_registry

from ..columns.arrays import Vector
from ..columns.privacy import MIN_GROUPS, MIN_ROWS, MIN_TEXTS, round_identifying_edges
from ..errors import DataError
from .config import Config, Feature
from .features import MISSING, UNKNOWN, Values
from .network import PADDING, START, STOP, filled_column, ludwig_model

Metadata = dict[str, Any]  # of one feature


def learn_metadata(
    config: Config, sample: Sequence[Values], groups: Vector, categories: Mapping[int, list[str]]
) -> str:
    """Vocabularies, lengths and means, as JSON.

    `groups` is equal for sampled rows of one group, such as a customer. `categories` maps a feature's index to its
    categories in the whole table, of which the sample may lack some.
    """
    full_config = ludwig_model(config).config_obj.to_dict()
    by_name: dict[str, Metadata] = {}
    features = [*full_config["input_features"], *full_config["output_features"]]
    for index, (feature, values) in enumerate(zip(features, sample, strict=True)):
        name, column = feature["name"], {feature["column"]: pd.Series(values, dtype=object)}
        options = preprocessing.build_preprocessing_parameters(column, [feature], {}, LOCAL_BACKEND)[name]
        _replace_rare_mode(feature, options, values)
        column = filled_column(feature, values, options)
        preprocessing.build_metadata(full_config, by_name, {name: options}, column, [feature], LOCAL_BACKEND)
        metadata, is_input = by_name[name], index < len(full_config["input_features"])
        if feature["type"] == "vector":
            metadata["vector_size"] = len(values[0].split())
        elif feature["type"] == "number":
            _round_quantiles(metadata, np.asarray(values, np.float32))
        elif index in categories:
            is_capped = is_input and len(categories[index]) > options["most_common"]
            _set_vocabulary(metadata, [*metadata["idx2str"], *([UNKNOWN, MISSING] if is_capped else categories[index])])
        elif "idx2str" in metadata and options["tokenizer"] != "hf_tokenizer" and not options.get("vocab_file"):
            common = _common_tokens(values, groups, options, feature["type"] == "text")
            if not common and not is_input:
                raise DataError(f"The words or items of the target '{name}' are all too rare to learn. Choose another.")
            common |= {UNKNOWN, START, STOP, PADDING, options.get("unknown_symbol"), options.get("padding_symbol")}
            _set_vocabulary(metadata, [token for token in metadata["idx2str"] if token in common])
    _share_tied_vocabularies(full_config["input_features"], by_name)
    return json.dumps(by_name, cls=NumpyEncoder)


def _replace_rare_mode(feature: Feature, options: dict[str, Any], values: Values) -> None:
    """With fill_with_mode, Ludwig stores the most frequent value, which may be one row's."""
    computed = {"missing_value_strategy": "computed_fill_value", "outlier_strategy": "computed_outlier_fill_value"}
    for key in (key for strategy, key in computed.items() if options.get(strategy) == "fill_with_mode"):
        if feature["type"] != "number":  # Ludwig is never given a missing value of another type
            options[key] = options["fill_value"]
        elif np.count_nonzero(np.asarray(values) == options[key]) < MIN_ROWS:
            options[key] = float(np.nanmean(values))


def _round_quantiles(metadata: Metadata, values: Vector) -> None:
    """Those of the minmax and iq normalisations."""
    for keys in (("min", "max"), ("q1", "q2", "q3")):
        if keys[0] in metadata:
            distinct, indexes = np.unique(np.array([metadata[key] for key in keys], np.float32), return_inverse=True)
            metadata |= zip(keys, round_identifying_edges(distinct, values)[indexes].tolist(), strict=True)


def _common_tokens(texts: Values, groups: Vector, options: Mapping[str, Any], are_words: bool) -> set[Any]:
    """Those that a run may store: from several groups of rows and, for words, also from several different texts."""
    tokenize = get_tokenizer_from_registry(options["tokenizer"])(ngram_size=options.get("ngram_size"))
    tokens = {text: set(tokenize(text.lower() if options["lowercase"] else text)) for text in set(texts)}
    min_texts = MIN_TEXTS if are_words else 1
    text_counts = Counter(token for of_text in tokens.values() for token in of_text)
    groups_with: dict[str, set[int]] = defaultdict(set)
    for text, group in zip(texts, groups.tolist(), strict=True):
        for token in tokens[text]:
            if len(groups_with[token]) < MIN_GROUPS:
                groups_with[token].add(group)
    return {
        token for token, count in text_counts.items() if count >= min_texts and len(groups_with[token]) >= MIN_GROUPS
    }


def _share_tied_vocabularies(inputs: list[Feature], by_name: dict[str, Metadata]) -> None:
    """Tied features share an encoder, so a token must have the same index in each, and the lengths must agree."""
    tied_to = {feature["name"]: feature.get("tied") for feature in inputs}
    sharing: dict[str, list[Metadata]] = defaultdict(list)
    for name in tied_to:
        first = name
        for _ in tied_to:  # a feature may be tied to one that is itself tied
            first = tied_to.get(first) or first
        sharing[first].append(by_name[name])
    for members in (members for members in sharing.values() if len(members) > 1):
        tokens = [token for metadata in members for token in metadata.get("idx2str", [])]
        for metadata in members:
            if tokens and metadata["preprocessing"].get("tokenizer") != "hf_tokenizer":
                _set_vocabulary(metadata, tokens)
            for key in metadata.keys() & {"max_sequence_length", "max_set_size", "max_timeseries_length"}:
                metadata[key] = max(member[key] for member in members)


def _set_vocabulary(metadata: Metadata, tokens: list[str]) -> None:
    tokens = list(dict.fromkeys(tokens))
    metadata |= {"idx2str": tokens, "str2idx": {token: n for n, token in enumerate(tokens)}, "vocab_size": len(tokens)}
    for key in ("str2freq", "str2idf"):
        if metadata.get(key):
            metadata[key] = {token: metadata[key].get(token, 0) for token in tokens}
