"""A small Ludwig network that has every feature type, for `tables.reviews`, and a Python to train it in."""

import os
from pathlib import Path

from .parts import ROOT, need

TARGETS = ["liked", "price", "topic", "labels", "corner"]
EVERY_TYPE = """
input_features:
  - {name: basket, type: bag, encoder: {embedding_size: 4}}
  - {name: cell, type: h3, encoder: {embedding_size: 2}}
  - {name: review, encoder: {type: embed, embedding_size: 16}}
  - {name: clicks, encoder: {type: embed, embedding_size: 2}}
  - {name: readings, encoder: {type: dense, output_size: 2}}
  - {name: embedding, encoder: {output_size: 2}}
  - {name: tags, encoder: {embedding_size: 2}}
  - {name: city, encoder: {embedding_size: 2}}
  - {name: size}
  - {name: member}
  - {name: day}
combiner: {type: concat, num_fc_layers: 1, output_size: 32}
trainer: {learning_rate: 0.01, batch_size: 32}
"""


def ludwig_python():
    python = Path(os.environ.get("LUDWIG_PYTHON") or ROOT / ".tools/ludwig/bin/python")
    need(python.exists(), "needs a Python that has Ludwig: see docs/testing.md")
    return python
