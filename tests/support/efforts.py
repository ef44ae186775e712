"""`standard` and `best` with fewer and longer steps, so that a search takes a moment."""

from dataclasses import replace
from functools import partial

from dku_ray_ml.spec.efforts import EFFORTS
from dku_ray_ml.training import efforts
from dku_ray_ml.training.efforts import standard
from dku_ray_ml.training.search.trials import Rung


def shorten(monkeypatch, effort, sample=10**6, has_low_rung=False):
    """`sample` bounds the rows that are searched on."""
    limits, entries, members = (standard.BEST, 3, 3) if effort == "best" else (standard.STANDARD, 2, 1)
    high = Rung(learning_rate=0.4, max_rounds=20, patience=5, validation_rows=1)
    low = replace(high, max_rounds=10, validation_rows=1000, training_rows=1000) if has_low_rung else high
    fit = replace(limits.fit, min_rate=0.3, members=members)
    limits = replace(limits, low_rung=low, high_rung=high, feature_passes=1, portfolio_size=entries, fit=fit)
    monkeypatch.setattr("dku_ray_ml.training.search.sample._MIN_ROWS", 0)
    monkeypatch.setattr(standard, "_MORE_ENTRIES_IF_SAMPLED", 0)
    monkeypatch.setitem(EFFORTS, effort, replace(EFFORTS[effort], sample_rows=sample))
    monkeypatch.setitem(efforts._CHOOSE, effort, partial(standard.choose, limits=limits))
