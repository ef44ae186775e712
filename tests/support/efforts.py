"""`standard` and `best` with fewer and longer steps, so that a search takes a moment."""

from dataclasses import replace
from functools import partial

from dku_ray_ml.spec.efforts import EFFORTS
from dku_ray_ml.training import efforts
from dku_ray_ml.training.efforts import standard


def shorten(monkeypatch, effort, sample=10**6):
    """`sample` bounds the rows that are searched on."""
    limits, entries, members = (standard.BEST, 3, 3) if effort == "best" else (standard.STANDARD, 2, 1)
    short = {"trial_rate": 0.4, "trial_rounds": 20, "feature_passes": 1, "validation_rows": 1}
    limits = replace(limits, **short, portfolio_size=entries, fit=replace(limits.fit, min_rate=0.3, members=members))
    monkeypatch.setattr("dku_ray_ml.training.search.sample._MIN_ROWS", 0)
    monkeypatch.setitem(EFFORTS, effort, replace(EFFORTS[effort], sample_rows=sample))
    monkeypatch.setitem(efforts._CHOOSE, effort, partial(standard.choose, limits=limits))
