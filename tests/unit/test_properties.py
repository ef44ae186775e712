"""Rules that must hold for all input."""

import io
import json
import tempfile
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dku_ray_ml.channel.events import parse, pass_on, say
from dku_ray_ml.channel.sealing import Recipient, seal
from dku_ray_ml.columns.arrays import mix
from dku_ray_ml.features.sketch import count_values, merge
from dku_ray_ml.metrics.curves import Alone
from dku_ray_ml.metrics.evaluation import Evaluation
from dku_ray_ml.metrics.labels import Labels
from dku_ray_ml.metrics.plan import MetricPlan
from dku_ray_ml.metrics.quantiles import start_of_top
from dku_ray_ml.model.documents import to_json
from dku_ray_ml.predict.encoding import Encoding, Target
from dku_ray_ml.predict.transforms.category import Category
from dku_ray_ml.predict.transforms.date import Date
from dku_ray_ml.predict.transforms.number import Number
from dku_ray_ml.rows.batches import KEY, QUERY
from dku_ray_ml.rows.splits import Division
from dku_ray_ml.spec.locations import Dialect, Entry, Location, Source
from dku_ray_ml.spec.settings import JobSettings
from dku_ray_ml.storage.credentials import Credentials
from dku_ray_ml.storage.local import LocalStore
from dku_ray_ml.table.delimited import DelimitedFile
from dku_ray_ml.table.evidence import Evidence
from dku_ray_ml.table.shares import Part, divide
from dku_ray_ml.table.writers import write_csv
from dku_ray_ml.training import serialization
from dku_ray_ml.training.checkpoints import Checkpoint

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=6) | st.text(
    'a"\\\t\r\n,', max_size=6
)
NUMBERS = st.floats(-1e6, 1e6, width=32)
SHARE = st.floats(0, 1)
EDGES = st.lists(st.integers(2**17, 2**62), max_size=4).map(sorted)
TRANSFORMS = st.tuples(
    st.builds(Number, st.just("n"), st.just("float"), SHARE, st.booleans(), edges=EDGES),
    st.builds(
        Category,
        st.just("c"),
        st.just("text"),
        SHARE,
        st.booleans(),
        vocabulary=st.lists(TEXT, unique=True),
        pooled_share=SHARE,
        ignores_case=st.booleans(),
    ),
    st.builds(
        Date, st.just("d"), st.just("date"), SHARE, st.booleans(), parts=st.just(["instant", "day"]), edges=EDGES
    ),
).map(list)


@given(st.lists(st.integers(0, 30), max_size=8), st.integers(1, 7), st.integers(1, 4))
def test_shares_hold_each_row_once_and_about_as_many(rows, workers, stripes):
    shares = divide([Part(Entry(str(number), 1, ""), {}) for number in range(len(rows))], rows, workers, stripes)

    held = [[piece.offset + row for piece in share for row in range(piece.start, piece.stop)] for share in shares]
    assert sorted(row for share in held for row in share) == list(range(sum(rows)))
    assert all(piece.stop <= rows[int(piece.part.file.path)] for share in shares for piece in share)
    assert max(map(len, held)) - min(map(len, held)) <= stripes


@given(
    st.lists(st.integers(1, 5), min_size=2, max_size=30), st.floats(0.05, 0.95), st.integers(0, 2**31 - 1), st.data()
)
def test_a_rows_side_ignores_how_rows_are_shared_and_no_query_is_cut(sizes, fraction, seed, data):
    queries = np.repeat(np.arange(len(sizes)), sizes)
    batch, split = (
        pa.table({KEY: mix(np.arange(len(queries))), QUERY: queries}),
        Division(seed=seed, edges=(0, fraction)),
    )
    cut = sum(sizes[: data.draw(st.integers(1, len(sizes) - 1))])

    whole = split.sides(batch, "train")

    assert list(whole) == [side for part in (batch[:cut], batch[cut:]) for side in split.sides(part, "train")]
    assert len(set(zip(queries, whole, strict=True))) == len(sizes)


@given(st.lists(NUMBERS, min_size=1, max_size=30), st.floats(0.05, 0.95))
def test_the_latest_rows_are_as_near_their_share_as_equal_times_allow(times, fraction):
    def count_from(start):
        return sum(time >= start for time in times)

    cutoff, wanted = start_of_top(np.array(times), fraction, Alone()), fraction * len(times)

    misses = [abs(count_from(time) - wanted) for time in times if count_from(time) < len(times)]
    assert cutoff is None if not misses else abs(count_from(cutoff) - wanted) == min(misses)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(-8, 8), st.integers(1, 4), st.integers(0, 2)), min_size=1),
    st.sampled_from(["binary", "regression"]),
)
def test_metrics_ignore_which_worker_holds_a_row(rows, task):
    labels, scores, weights, holders = np.array(rows, np.float32).T
    plan = MetricPlan(task, "logloss" if task == "binary" else "rmse", (), threshold=None)

    def metrics(holders, size):
        barrier, slots = threading.Barrier(size, timeout=20), {}

        def of_one(rank):
            def total(values):
                slots[rank] = np.array(values, float)
                barrier.wait()
                summed = sum(slots.values())
                barrier.wait()
                return summed

            own, peers = holders == rank, SimpleNamespace(rank=rank, size=size, total=total)
            return Evaluation(plan, Labels(labels[own], weights[own]), scores[own], peers).metrics(plan.final)

        with ThreadPoolExecutor(size) as pool:
            return list(pool.map(of_one, range(size)))

    assert metrics(holders, 3) == [pytest.approx(metrics(0 * holders, 1)[0], rel=1e-5)] * 3


@settings(max_examples=15)
@given(
    TRANSFORMS,
    st.lists(st.tuples(st.none() | NUMBERS, st.none() | TEXT, st.none() | st.dates()), min_size=1, max_size=5),
)
def test_a_stored_encoding_is_the_same_and_encodes_a_row_whatever_its_neighbours(transforms, rows):
    encoding = Encoding(transforms, Target("y", "binary", "text", ["a", "b"]))
    kinds = pa.schema({"n": pa.float64(), "c": pa.string(), "d": pa.date32()})
    batch = pa.table(list(map(list, zip(*rows, strict=True))), schema=kinds)

    again = Encoding.from_json(json.loads(to_json(encoding.to_json())))

    assert again == encoding
    np.testing.assert_array_equal(
        np.concatenate([again.matrix(batch[at : at + 1]) for at in range(len(rows))]), encoding.matrix(batch)
    )


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT | st.binary()
NESTED = st.recursive(
    SCALARS, lambda items: st.lists(items) | st.tuples(items) | st.dictionaries(TEXT, items), max_leaves=8
)


@given(TRANSFORMS, NESTED, st.frozensets(TEXT, max_size=2))
def test_a_checkpoint_comes_back_as_it_was_stored(transforms, nested, names):
    results = {"encoding": Encoding(transforms, Target("y", "regression", "float")), "nested": nested, "names": names}

    found = serialization.loads(serialization.dumps(Checkpoint(results | {"bins": np.eye(2)}, "round 8")), Checkpoint)

    assert (found.results.pop("bins") == np.eye(2)).all()
    assert found == Checkpoint(results, "round 8")


@pytest.mark.parametrize("kind", ["subprocess.Popen", "pstats.FunctionProfile", "dku_ray_ml.api.prune", "no.such"])
def test_a_checkpoint_can_name_nothing_but_our_dataclasses(kind):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("value.json", json.dumps([kind, {}]))

    with pytest.raises(ValueError, match="damaged"):
        serialization.loads(content.getvalue(), object)


@given(
    st.lists(st.tuples(TEXT.filter(str.strip), TEXT), min_size=1, max_size=5),
    st.sampled_from([{}, {"escape": "\\"}, {"escape": "\\", "quote": ""}]),
    st.sampled_from(",\t"),
)
def test_text_written_in_any_of_dsss_csv_styles_is_read_back_the_same(rows, style, separator):
    table = pa.table(
        [[text or None for text in column] for column in zip(*rows, strict=True)],
        pa.schema({"a": pa.string(), "b": pa.string()}).names,
    )
    table, content = table.cast(pa.schema({"a": pa.string(), "b": pa.string()})), io.BytesIO()
    dialect = Dialect(separator=separator, **style)
    write_csv(content, table.schema, [table], dialect)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.csv").write_bytes(content.getvalue())
        store, source = (
            LocalStore(folder),
            Source(location=Location(url=folder), dialect=dialect, schema_kinds={"a": "text", "b": "text"}),
        )
        batches = list(DelimitedFile(store, next(store.entries()), source, JobSettings()).batches())

    assert pa.Table.from_batches(batches).to_pylist() == table.to_pylist()


@given(st.lists(st.lists(st.integers(-20, 20), max_size=40), min_size=1, max_size=6))
def test_the_values_that_are_counted_do_not_depend_on_the_batches(batches):
    total = count_values(np.empty(0, np.float32))
    for batch in batches:
        total = merge([total, count_values(np.array(batch, np.float32))], 5)

    at_once = merge([count_values(np.array([value for batch in batches for value in batch], np.float32))], 5)
    assert np.array_equal(total, at_once)


@given(
    st.sampled_from(["17", "2.5", "1.234"]),
    st.sampled_from(["0.5", "12,5", "unknown"]),
    st.lists(
        st.from_regex(r"[-+]?[0-9]{1,9}(\.[0-9]{0,5})?|0|NA|nan|-|inf|1e5|2\.5e-07|1,5", fullmatch=True)
        | st.sampled_from(["2.5", "1.5e2", "001.234", "01.500", "1.234e-05"]),
        max_size=30,
    ),
)
def test_plain_numbers_are_counted_as_the_patterns_count_them(usual, odd, texts):
    class ByPatterns(Evidence):
        def _count_plain_numbers(self, texts):
            return texts

    fast, slow = Evidence(), ByPatterns()

    for evidence in (fast, slow):
        evidence.observe(pa.array([usual] * 1001 + [odd]))
        evidence.observe(pa.array(texts * 2, pa.string()))

    assert vars(fast) == vars(slow)


@given(st.lists(st.lists(st.integers(-20, 20), max_size=40), min_size=1, max_size=6))
def test_bins_count_every_row_and_keep_few_values_apart_however_they_were_batched(batches):
    values, counts = merge([count_values(np.array(batch, np.float32)) for batch in batches], 64)

    assert dict(zip(values, counts, strict=True)) == Counter(value for batch in batches for value in batch)


@given(TEXT, st.sampled_from(["", "ray-ml: ", "\nray-ml: "]))
def test_a_users_text_never_passes_for_an_event(capfd, text, lead):
    forged = f'{lead}{{"event": "done"}}{text}'
    say(forged)
    for line in forged.split("\n"):
        pass_on(line)

    events = list(filter(None, map(parse, capfd.readouterr().out.split("\n"))))

    assert events == [{"event": "info", "text": forged}]


@given(st.text(min_size=12), TEXT)
def test_sealed_credentials_open_only_for_their_recipient(secret, token):
    ours, other, credentials = Recipient(1), Recipient(1), {"data": Credentials("key", secret, token)}

    message = seal(ours.public_key, credentials, 1)

    assert (ours.receive(message), other.receive(message)) == (True, False)
    assert (ours.keyring.held, other.keyring.held) == (credentials, {})
    assert json.dumps(secret).encode() not in message
