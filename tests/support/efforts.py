"""`standard` and `best` with fewer and longer steps, so that a search takes a moment."""

from dataclasses import replace

from dku_ray_ml.training.auto.candidates import EFFORTS


def shorten(monkeypatch, effort, sample=10**6):
    """`sample` bounds the rows that are searched on."""
    short = {"rate": 0.4, "rounds": 20, "lowest_rate": 0.3, "passes": 1, "validated_rows": 1, "sample_rows": sample}
    few = {"settings": 3, "members": 3} if effort == "best" else {"settings": 2}
    monkeypatch.setattr("dku_ray_ml.training.auto.sample._LEAST_ROWS", 0)
    monkeypatch.setitem(EFFORTS, effort, replace(EFFORTS[effort], **short, **few))
