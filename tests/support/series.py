"""Small made-up histories."""

import numpy as np
import pandas as pd


def sales(series=12, periods=120, frequency="D", start="2023-01-02", season=7, seed=0, noise=0.05):
    """Seasonal series of very different sizes, with discounts that raise `units` by half."""
    random, times = np.random.default_rng(seed), pd.date_range(start, periods=periods, freq=frequency)
    is_discounted = random.random((series, periods)) < 0.15
    pattern = 1 + 0.4 * np.sin(2 * np.pi * np.arange(periods) / season)
    units = np.geomspace(20, 20_000, series)[:, None] * pattern * (1 + 0.5 * is_discounted)
    return pd.DataFrame(
        {
            "store": np.repeat([f"s{number:02}" for number in range(series)], periods),
            "day": times[np.tile(np.arange(periods), series)],
            "units": (units * random.normal(1, noise, units.shape)).ravel(),
            "price": np.where(is_discounted, 8.0, 10.0).ravel(),
        }
    )


def cut(frame, periods):
    """All but the last periods, and those."""
    is_late = frame["day"] >= frame["day"].drop_duplicates().sort_values().iloc[-periods]
    return frame[~is_late].reset_index(drop=True), frame[is_late].reset_index(drop=True)


def wape(forecast, actual):
    both = actual.merge(forecast.astype({"day": actual["day"].dtype}), on=["store", "day"], validate="1:1")
    assert len(both) == len(actual)
    return (both["prediction"] - both["units"]).abs().sum() / both["units"].abs().sum()
