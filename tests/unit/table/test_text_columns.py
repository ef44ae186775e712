"""Columns of text that hold numbers or dates, or words with no spaces between them."""

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from tests.support.tables import days, measures, write

SPELLINGS = {
    "whole": lambda a: (50_000 + 10_000 * a).astype(int).astype(str),
    "thousands": lambda a: (50_000 + 10_000 * a).map("{:,.1f}".format),
    "decimal commas": lambda a: a.map("{:.2f}".format).str.replace(".", ","),
    "currency": lambda a: (50 + 10 * a).map("${:.2f}".format),
    "under a limit": lambda a: (a + 2.5).round(3).astype(str).mask(a < -2, "<0.5"),
    "past both limits": lambda a: (a + 2.5).round(3).astype(str).mask(a < -1, "< 1.5").mask(a > 1.5, ">4"),
    "words": lambda a: a.round(3).astype(str).mask(a.index % 20 == 0, "refused").mask(a.index % 70 == 1, "n.d."),
    "a rare word": lambda a: a.round(3).astype(str).mask(a.index % 200 == 0, "refused"),
    "US dates": lambda a: pd.Series(days((400 + 100 * a).astype(int)).strftime("%m/%d/%Y")),
    "dates and a word": lambda a: pd.Series(days((400 + 100 * a).astype(int)).astype(str)).mask(
        a.index % 30 == 0, "TBD"
    ),
}


def saved(frame, path):
    return write(path, frame) if path.suffix == ".parquet" else frame.to_csv(path, index=False) or path


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=list(SPELLINGS))
def test_they_are_learned_and_score_alike_from_any_source(spell, suffix, train, tmp_path):
    past, new = (frame.assign(a=spell(frame["a"])) for frame in (measures(1000, seed, noise=0.3) for seed in (0, 1)))

    run = train(saved(past, tmp_path / f"past.{suffix}"), "y", split="random", workers=2)

    predictions = run.model.predict(new)["prediction"]
    assert np.sqrt(((predictions - new["y"]) ** 2).mean()) < 0.52  # 1.04 without the column
    assert [run.model.predict_row(row)["prediction"] for row in new[:40].to_dict("records")] == list(predictions[:40])
    for name in ("new.csv", "new.parquet"):
        dku_ray_ml.score(run, saved(new, tmp_path / name), tmp_path / "scored")
        assert pd.read_parquet(tmp_path / "scored")["prediction"].equals(predictions)


def test_codes_stay_categories(train):
    codes = np.random.default_rng(0).integers(100, 160, 1000).astype(str)
    frame = measures().assign(zip=codes, job_code=codes, padded=np.char.add("0", codes))
    frame["stock"] = np.char.add(codes, np.resize(["", "", "A", "B"], 1000))

    run = train(frame, "y", split="random")

    assert [column["encoding"] for column in run.features["inputs"][2:]] == ["category"] * 4


def test_us_dates_in_text_are_the_event_date_and_no_entity(train):
    frame = measures().assign(date=days(np.arange(1000) // 4).strftime("%m/%d/%Y"))

    split = train(frame, "y").record["split"]

    assert (split["kind"], split["column"], split["group_column"]) == ("time", "date", "")


@pytest.mark.parametrize(
    ("letters", "signs"),
    [(0x1780, 0x17B6), (0x1000, 0x102B), (0x0F49, 0x0F71), (0x0E01, 0x0E34), (0xA98F, 0xA9B4), (0x20000, 0x20100)],
    ids=["Khmer", "Myanmar", "Tibetan", "Thai", "Javanese", "rare Han"],
)
def test_words_with_no_spaces_between_them_are_learned(letters, signs, search):
    random = np.random.default_rng(1)
    syllables = [chr(letters + letter) + chr(signs + sign) for letter in range(20) for sign in range(5)]
    words, labels = ["".join(random.choice(syllables, 2)) for _ in range(60)], random.integers(0, 2, 600)
    notes = ["".join(random.permutation([words[label], *random.choice(words[2:], 7)])) for label in labels]

    run = search(pd.DataFrame({"note": notes, "x": random.normal(size=600), "y": labels}), "y")

    assert run.metrics["final"]["validation"]["auc"] > 0.95
