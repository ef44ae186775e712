"""Made-up tables, and writing them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CELL = 622236750694711295  # an H3 index


def customers(rows=2000, seed=0):
    """`churn` follows `age` and `city`, with noise."""
    random = np.random.default_rng(seed)
    age, city = random.integers(18, 80, rows), random.choice(["Lyon", "Oslo", "Pune", "Zürich"], rows)
    risk = (age - 50) / 15 + (city == "Oslo") * 2 - 1.5 + random.logistic(size=rows)
    return pd.DataFrame(
        {
            "age": age,
            "spend": random.gamma(2, 40, rows).round(2),
            "city": city,
            "churn": np.where(risk > 0, "yes", "no"),
        }
    )


def measures(rows=1000, seed=0, noise=1.0, cut=None):
    """`y` is a sum of `a` and `b`, with noise; given a `cut`, whether that sum lies above it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.normal(size=rows), "b": random.normal(size=rows)})
    y = frame["a"] + 0.5 * frame["b"] + noise * random.normal(size=rows)
    return frame.assign(y=y if cut is None else (y > cut).astype(int))


def days(offsets, start="2024-01-01"):
    return pd.Timestamp(start) + pd.to_timedelta(np.asarray(offsets), "D")


def orders(rows=1500, seed=0):
    """`price` needs each kind of derived feature: a `note`'s words, a `seller`'s mean, a difference, and a sum."""
    random = np.random.default_rng(seed)
    seller, is_liked, days = random.integers(0, 120, rows), random.random(rows) < 0.5, random.integers(0, 6, rows)
    placed = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, rows), "D")
    praise = np.where(is_liked, random.choice(["great", "très bon"], rows), random.choice(["poor", "broken"], rows))
    fillers = random.integers(0, 40, (rows, 4))
    sizes = pd.DataFrame(random.normal(size=(rows, 4)).round(3)).add_prefix("size")
    price = 20 + 2 * np.sin(seller) + 3 * is_liked + days + sizes.sum(axis=1) + random.normal(0, 0.3, rows)
    return sizes.assign(
        seller=[f"s{number}" for number in seller],
        note=[
            f"Item{a} and item{b}, {word} item{c} item{d}!" for word, (a, b, c, d) in zip(praise, fillers, strict=True)
        ],
        placed=placed.date,
        shipped=(placed + pd.to_timedelta(days, "D")).date,
        price=price.round(2),
    )


def policies(rows=1000, seed=0):
    """`claims` come at a rate that falls with `age`, over so many `years`."""
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, rows), random.uniform(0.05, 3, rows).round(2)
    return pd.DataFrame({"age": age, "years": years, "claims": random.poisson(years * 5 * np.exp(-age / 25))})


def reviews(rows=300, seed=0):
    """A column of each of Ludwig's types, and then five targets.

    `liked`, `topic` and `labels` follow the words of `review`, and `price` and `corner` the size.
    """
    random = np.random.default_rng(seed)
    liked, topic, size = (
        random.integers(0, 2, rows),
        random.choice(["garden", "kitchen", "car"], rows),
        random.normal(size=rows),
    )
    fillers = [f"word{number}" for number in range(40)]

    def lists(items, count, replace=True):
        return [list(map(str, random.choice(items, count, replace))) for _ in range(rows)]

    return pd.DataFrame(
        {
            "id": [f"r{number}" for number in range(rows)],
            "size": size,
            "member": random.random(rows) < 0.5,
            "city": random.choice(["Lyon", "Oslo"], rows),
            "review": [
                f"a {'great' if good else 'poor'} thing for the {place} {' '.join(rest)}"
                for good, place, rest in zip(liked, topic, lists(fillers, 2), strict=True)
            ],
            "clicks": lists(["home", "search", "cart"], 4),
            "tags": lists(["new", "sale", "top pick"], 2, replace=False),
            "basket": lists(["tea", "milk"], 3),
            "embedding": random.normal(size=(rows, 3)).tolist(),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, rows), "D"),
            "cell": CELL,
            "readings": [random.normal(size=length).tolist() for length in random.integers(5, 9, rows)],
            "liked": liked,
            "price": 50_000 + 2000 * size + random.normal(scale=100, size=rows),
            "topic": topic,
            "labels": [[f"for the {place}", *["good"] * good] for good, place in zip(liked, topic, strict=True)],
            "corner": np.column_stack([1000 + 100 * size, -size]).tolist(),
        }
    )


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False) if isinstance(table, pd.DataFrame) else pa.table(table),
        path,
        **options,
    )
    return path
