"""What warehouses, databases and Spark leave in a folder: only rows are rows, and each counts once."""

import pandas as pd
import pyarrow as pa
import pytest

import dku_ray_ml
from dku_ray_ml.columns.spelling import parse
from dku_ray_ml.errors import DataError, SettingsError
from tests.support.tables import customers, write

FRAME = customers(60)
HEADER, *LINES = FRAME.to_csv(index=False).splitlines(keepends=True)
BODY = "".join(LINES)


@pytest.fixture
def scored(train, tmp_path):
    """The rows that scoring finds in these files."""
    run = train(FRAME, "churn", features=["age"], rounds=1)

    def read(files, **settings):
        for name, content in files.items():
            (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "d" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        dku_ray_ml.score(run, tmp_path / "d", tmp_path / "scored", **settings)
        return pd.read_parquet(tmp_path / "scored")

    return read


def test_notes_beside_the_parts_are_no_data(scored):
    notes = {"manifest": '{\n "entries": []\n}', "part_manifest": "{}", "README.md": "# Data\na, b", "README": "Hello"}

    assert len(scored({"a.csv": HEADER + BODY, "b.csv": HEADER + BODY, **notes})) == 120


def test_parts_that_are_named_like_notes_are_data(scored):
    assert (
        len(scored(dict.fromkeys(("a.csv", "cargo_manifest.txt", "ship_manifest", "notice.txt"), HEADER + BODY))) == 240
    )


def test_rows_that_look_like_a_databases_lines_are_rows(scored):
    notes = ["first", "-", "Time: 10 am", "copy 2", "--", "last"]

    assert list(scored({"a.csv": "note,age\nfirst,1\n-,-\nTime: 10 am,\ncopy 2,\n--,\nlast,2\n"})["note"]) == notes


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (BODY, "b.txt starts with the columns '70'.*header row"),
        (HEADER + "years,EUR,,\n" + BODY, "b.txt has a row with 'years', 'EUR' under its header"),
        (LINES[0], "b.txt starts with the columns"),
        ("Exported by the night job\nDo not edit\n", "b.txt starts with the columns"),
        ('\n  [\n {"age": 1}]', "b.txt is a JSON file"),
    ],
)
def test_a_file_that_is_no_part_of_the_table_is_named(other, message, scored):
    with pytest.raises(DataError, match=message):
        scored({"a.csv": HEADER + BODY, "b.txt": other})


def boxed(text):
    return "".join(f"| {line.strip().replace(',', ' | ')} |\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY + "(60 rows)\n",
        HEADER + BODY + "(60 rows),,,\n",
        "Changed database context to 'crm'.\n" + HEADER + "---,-----,----,-----\n" + BODY + "\n(60 rows affected)\n",
        (HEADER + "----+------+-----+----\n" + BODY).replace(",", " | ") + "(60 rows)\n\nTime: 1.5 ms\n",
        "+--+--+\n" + boxed(HEADER) + "+--+--+\n" + boxed(BODY) + "+--+--+\n60 rows in set (0.01 sec)\n",
        "SQL> select age, spend from t;\n\n" + HEADER + BODY + "\n60 rows selected.\n\nSQL> spool off\n",
        FRAME[["age"]].to_csv(index=False).replace("age\n", "age\n---\n") + "\n  60 record(s) selected.\n",
        FRAME[["age"]].to_csv(index=False) + "(60 rows)\n",
    ],
    ids=["psql", "saved again", "sqlcmd", "aligned", "mysql", "sqlplus", "db2", "one column"],
)
def test_lines_that_a_database_prints_are_no_rows(text, scored):
    assert list(scored({"a.csv": text})["age"]) == list(FRAME["age"])


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ([r'"TV 55\" screen"', r'"55\""', r'"a\\b,c"', r'"x\",y"'], ['TV 55" screen', '55"', "a\\b,c", 'x",y']),
        ([r'"C:\dir\"', r'"{""a"": ""x\""y""}"', r"a\"b"], ["C:\\dir\\", r'{"a": "x\"y"}', r"a\"b"]),
    ],
    ids=["spark", "excel"],
)
def test_a_backslash_escapes_a_quote_only_in_a_file_that_shows_it(fields, values, scored):
    filler = f"1,{'plain ' * 20},1\n" * 20_000  # past the head and the first block

    rows = scored({"a.csv": "age,item,n\n" + filler + "".join(f"1,{field},2\n" for field in fields)})

    assert list(rows["item"][20_000:]) == values


def test_the_partition_that_is_given_keeps_its_column(train, tmp_path):
    for year, y in ((2023, 1.0), (2024, 5.0)):
        write(tmp_path / f"t/year={year}/land=FR/a.parquet", {"x": [1] * 20, "y": [y] * 20})
    run = train(tmp_path / "t", "y", task="regression")

    for place in ("t/year=2024", "t/year=2024/land=FR", "t/year=2024/land=FR/a.parquet"):
        dku_ray_ml.score(run, tmp_path / place, tmp_path / "scored")
        first = pd.read_parquet(tmp_path / "scored").iloc[0]
        assert (first["year"], first["land"], round(first["prediction"])) == (2024, "FR", 5)


@pytest.mark.parametrize("on_s3", [False, True])
@pytest.mark.parametrize(
    ("marker", "folder", "name"),
    [
        ("_delta_log/0.json", "year=2024/month=1", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/year=2024", "Iceberg"),
        (".hoodie/x", "2024/01", "Hudi"),
    ],
)
def test_a_partition_of_a_table_format_is_refused(marker, folder, name, on_s3, train, tmp_path, request):
    if on_s3:
        bucket = request.getfixturevalue("bucket")
        bucket.put(f"table/{marker}", b"{}")
        bucket.put(f"table/{folder}/a.parquet", FRAME)
    else:
        write(tmp_path / "table" / folder / "a.parquet", FRAME)
        write(tmp_path / "table" / marker, FRAME)
    root = bucket.url("table") if on_s3 else str(tmp_path / "table")

    for place in (folder, f"{folder}/a.parquet"):
        with pytest.raises(DataError, match=f"{root} is an? {name} table"):
            train(f"{root}/{place}", "churn")


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1252", ["Zürich", "Orléans"]),
        ("cp1252", ["Málaga", "España"]),
        ("cp1252", ["£5", "Paris"]),
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1250", ["Plzeň", "České Budějovice"]),
        ("cp932", ["東京都の新宿区", "さいたま市の大宮区"]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 30])
def test_an_old_encoding_is_read_with_a_warning(encoding, cities, repeats, scored, capsys):
    values = cities * repeats + ["Paris"] * (60 - 2 * repeats)
    content = FRAME.assign(city=values).to_csv(index=False).encode(encoding)

    assert list(scored({"a.csv": content})["city"]) == values
    assert "which is a guess" in capsys.readouterr().out
    scored({}, csv_encoding=encoding)
    assert "guess" not in capsys.readouterr().out


@pytest.mark.parametrize("codec", ["base64", "rot13", "zlib", "undefined", "klingon"])
def test_a_codec_that_is_no_text_encoding_is_refused(codec, train):
    with pytest.raises(SettingsError, match="name an encoding"):
        train(FRAME, "churn", csv_encoding=codec)


def test_a_ledgers_negative_amounts():
    owed = ["15.63-", "(15.63)", "($15.63)", "$(15.63)", "$15.63-", "-$15.63", "(15.63 €)", "15.63 -"]

    assert parse(pa.array(owed), "point").to_pylist() == [-15.63] * len(owed)
    assert parse(pa.array(["1.015,63-", "(5%)", "-5-", "(5"]), "comma").to_pylist() == [-1015.63, -0.05, None, None]


def test_a_nul_in_a_cell_is_named_with_its_line(scored):
    with pytest.raises(DataError, match=r"NUL character \(a zero byte\) on line 3"):
        scored({"a.csv": "note,age\nfirst,30\nsec\0ond,40\n"})
