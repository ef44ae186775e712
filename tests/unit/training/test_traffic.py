"""What a training reads from S3."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.proxy import proxy


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("a.parquet", {"task": "ranking", "group": "query"}),
        ("a.parquet", {"loss": "quantile"}),
        ("a.csv", {"exclude": ["note"]}),
    ],
)
def test_more_workers_do_not_each_read_the_table(key, settings, train, bucket, monkeypatch):
    random, rows = np.random.default_rng(0), 60_000
    frame = pd.DataFrame(random.random((rows, 12))).add_prefix("x")
    frame = frame.assign(y=random.integers(0, 3, rows), query=random.integers(0, 3000, rows))
    if key.endswith("csv"):  # as many bytes, in fewer values to parse
        frame = frame[["x0", "y"]].assign(note="word " * 40).to_csv(index=False).encode()
    bucket.put(key, frame)
    monkeypatch.setattr("dku_ray_ml.workers.survey._LEAST_BYTES", 1 << 20)
    size, read = bucket.sizes()[key], []

    def count(request):
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            read[-1] += int(span[2]) - int(span[1])

    with proxy(bucket.server.endpoint, count) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        for workers in (1, 3):
            read.append(0)
            run = train(bucket.url(key), "y", rounds=1, workers=workers, validation_fraction=0, **settings)

    assert run.metrics["rows"]["train"] == rows
    assert size * 0.9 < read[0]
    assert read[1] < read[0] + 0.75 * size  # each reads a header, and the row group or span that it shares
