"""Made-up tables, and writing them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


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


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False) if isinstance(table, pd.DataFrame) else pa.table(table),
        path,
        **options,
    )
    return path
