"""One large CSV is cut into spans that the workers read side by side. Here, large starts at a few hundred bytes."""

import csv
import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dku_ray_ml
from dku_ray_ml.errors import DataError
from dku_ray_ml.table.sources.folder import FolderSource

# Lines inside a field that look like rows of the file.
NOTES = ["plain", "a,b", "two\nlines", 'say "hi"', "1,x,2\n3,y,4\n5,z,6\n7,w,8", '"\n1,x,2\n3,y,4\n5,z,6\n"', "é\r\nb"]


@pytest.fixture
def spans(monkeypatch):
    """Those that were read after the survey."""
    monkeypatch.setattr("dku_ray_ml.workers.survey._LEAST_BYTES", 300)
    seen, read = set(), FolderSource.read
    monkeypatch.setattr(FolderSource, "read", lambda s, piece, *a: seen.add(piece.part.span) or read(s, piece, *a))
    return seen


@pytest.fixture
def scored(train, tmp_path):
    run = train({"x": [1, 2] * 20, "y": [1, 5] * 20}, "y", rounds=1)

    def score(content, name="a.csv"):
        (tmp_path / name).write_bytes(content)
        dku_ray_ml.score(run, tmp_path / name, tmp_path / "scored", workers=3)
        return pd.read_parquet(tmp_path / "scored")

    return score


@settings(max_examples=10)
@given(st.lists(st.sampled_from(NOTES), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_every_row_comes_once_and_in_order_wherever_the_cuts_fall(spans, scored, notes, ending, quotes_all):
    frame = pd.DataFrame({"row": range(120), "note": (notes * 120)[:120], "x": 1})
    text = frame.to_csv(index=False, lineterminator=ending, quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL)

    found = scored(text.encode())

    assert found[["row", "note"]].to_dict("list") == frame[["row", "note"]].to_dict("list")


@pytest.mark.parametrize(
    ("note", "written", "save", "is_cut"),
    [
        ("a,b", '"a,b"', str.encode, True),
        ("a", "a", lambda text: gzip.compress(text.encode(), 0), False),
        ("é", "é", lambda text: text.encode("utf-16"), False),
        ('say "hi" now', r'"say \"hi\" now"', str.encode, False),
    ],
)
def test_a_file_that_cannot_be_cut_is_read_from_its_start(note, written, save, is_cut, spans, scored):
    found = scored(save("row,note,x\n" + "".join(f"{row},{written},1\n" for row in range(200))))

    assert found[["row", "note"]].to_dict("list") == {"row": list(range(200)), "note": [note] * 200}
    assert (len(spans - {None}) > 2) == is_cut


def test_a_bad_row_in_a_later_span_is_named(spans, scored):
    rows = [f"{row},1\n" for row in range(400)]
    rows[333] = "333,1,surplus\n"

    with pytest.raises(DataError, match="surplus"):
        scored("".join(["row,x\n", *rows]).encode())
