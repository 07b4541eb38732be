"""Finding files, cutting them into chunks, and typed input."""

import csv
import pickle
import zipfile
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import feather, parquet

from tabrail.modules.errors import InputError
from tabrail.modules.reading import (
    InputSettings,
    convert,
    describe,
    find_files,
    infer_types,
    merge,
    plan,
    plan_table,
    read_cells,
    read_cells_and_pieces,
    survey,
)

DEFAULTS = InputSettings()


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("x,y\n1,a\n")

    return touch


def load(chunks, settings=DEFAULTS):
    chunks = pickle.loads(pickle.dumps(chunks))
    columns = describe(chunks, settings).columns
    return pa.Table.from_batches(
        [convert(b, columns, settings) for c in chunks for b in read_cells(c)]
    )


def test_folders_and_globs_skip_strays(touch, tmp_path):
    touch("d [1]/b.CSV", "d [1]/a.csv.gz", "d [1]/notes.txt", "d [1]/._a.csv", "d [1]/old/c.csv")
    listing = find_files("d [1]", DEFAULTS)
    assert listing.files == ["d [1]/a.csv.gz", "d [1]/b.CSV"]
    assert listing.skipped == ["d [1]/._a.csv", "d [1]/notes.txt", "d [1]/old"]
    assert find_files("*/*.txt", DEFAULTS).files == ["d [1]/notes.txt"]
    assert find_files("**/[bc].csv", DEFAULTS).files == ["d [1]/old/c.csv"]
    touch("e/a.log", "e/b.log")
    assert len(load(plan(find_files(f"file://{tmp_path}/e/*.log", DEFAULTS).files, DEFAULTS))) == 2


def test_span_patterns_select_the_latest(touch):
    touch("s-2/v1/a.csv", "s-9/v1/a.csv", "s-10/v1/a.csv", "s-10/v2/a.csv", "1970-01-03.csv")
    listing = find_files("s-{SPAN}/v{VERSION}/*", InputSettings(spans=2))
    assert (listing.files, listing.span) == (["s-10/v2/a.csv", "s-9/v1/a.csv"], 10)
    assert find_files("s-{SPAN:1}/v1", DEFAULTS).files == ["s-9/v1/a.csv"]
    assert find_files("{YYYY}-{MM}-{DD}.csv", DEFAULTS).span == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("data/trian.csv", 'Did you mean "train.csv"'),
        ("dta/train.csv", 'Did you mean "data"'),
        ("data/*.tsv", "no such file"),
        ("docs", 'only "a.md"'),
    ],
)
def test_a_wrong_path_gets_a_suggestion(touch, data, message):
    touch("data/train.csv", "docs/a.md")
    with pytest.raises(InputError, match=message):
        find_files(data, DEFAULTS)


@pytest.mark.parametrize("note", ["plain " * 99, 'a,"b"\n1' * 80], ids=["plain", "quoted"])
def test_a_large_file_is_cut_between_rows(tmp_path, note):
    path, count = tmp_path / "big.csv", 9_000
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("n", "note"), *((i, note) for i in range(count))])
    chunks = plan([str(path)], DEFAULTS, piece_bytes=1 << 20)
    assert len(chunks) > 2
    assert load(chunks).to_pydict() == {"n": list(range(count)), "note": [note.strip()] * count}

    with path.open("a") as file:
        file.write("twelve,a\n")
    parts = [survey(chunk, DEFAULTS) for chunk in plan([str(path)], DEFAULTS, piece_bytes=1 << 20)]
    surveyed = merge([parts[-1], pickle.loads(pickle.dumps(merge(parts[-2::-1])))])
    assert surveyed == merge(parts)
    line = count * (1 + note.count("\n")) + 2
    with pytest.raises(InputError, match=f"line {line}:"):
        infer_types(surveyed, DEFAULTS)


def test_small_files_are_read_together_and_told_apart(tmp_path):
    def write(number, text):
        (tmp_path / f"{number:02}.csv").write_text(text)

    def chunks():
        return plan(find_files(str(tmp_path), DEFAULTS).files, DEFAULTS)

    for number in range(40):
        write(number, f"x,y\n{number},a\n")
    write(7, "x,y\n")
    write(9, "Export\nx,y\n9,Total\n")
    write(20, "y,x\na,20\n")
    write(30, "x;y\n30;a\n")
    assert [len(batch) for chunk in chunks() for batch in read_cells(chunk)] == [19, 1, 9, 1, 9]
    assert load(chunks())["x"].to_pylist() == [n for n in range(40) if n != 7]
    empty, *others = describe(chunks(), DEFAULTS).notes
    assert empty.endswith("07.csv: no rows.")
    assert ["09.csv: the" in note for note in others] == [True, True]

    write(12, "x,y\n12,a\ntwelve,a\n")
    with pytest.raises(InputError, match="12.csv, line 3:"):
        describe(chunks(), DEFAULTS)


def test_typed_input_reads_like_its_csv_twin(tmp_path):
    table = pa.table(
        {
            "flag": [True, None, False],
            "kind": pa.array([" a", "?", "b"]).dictionary_encode(),
            "price": [Decimal("1.234"), None, Decimal("2")],
            "ratio": pa.array([0.1, float("nan"), float("inf")], pa.float32()),
            "tract": [17031081500.0, None, 2.0],
            "id": [2**60, 1, 2],
            "day": [date(2024, 4, 3), None, date(1900, 1, 1)],
            "at": pa.array([0, None, 1500], pa.timestamp("ms", "Europe/Paris")),
            "wait": pa.array([1500, None, 0], pa.duration("ms")),
            "spelled": pa.array(["1", "NA", "2"], pa.large_string()),
            "nothing": [None] * 3,
        }
    )
    (tmp_path / "t.csv").write_text(
        ",".join(table.schema.names) + "\n"
        "true,a,1.234,0.1,17031081500,1152921504606846976,2024-04-03,1970-01-01,1.5,1,\n"
        ",,,,,1,,,,NA,\n"
        "false,b,2,inf,2,2,1900-01-01,1970-01-01T00:00:01.5Z,0,2,\n"
    )
    parquet.write_table(table, tmp_path / "t.parquet", row_group_size=1)
    feather.write_feather(table, tmp_path / "t.feather")
    twin = load(plan([str(tmp_path / "t.csv")], DEFAULTS))
    groups = plan([str(tmp_path / "t.parquet")], DEFAULTS, piece_bytes=1)
    assert len(groups) == 3
    assert load(groups) == twin
    assert load(plan([str(tmp_path / "t.feather")], DEFAULTS)) == twin
    assert load(plan_table(table, DEFAULTS, piece_bytes=1)) == twin
    assert load(plan_table(table.to_pandas(), DEFAULTS)) == twin
    assert load(groups, InputSettings(decimal=","))["price"] == twin["price"]


def test_data_frames_with_an_index_and_mixed_objects():
    frame = pd.DataFrame({0: [1, "2", None]}, pd.Index(list("abc"), name="key"))
    assert load(plan_table(frame, DEFAULTS)).to_pydict() == {"key": list("abc"), "0": [1, 2, None]}
    with pytest.raises(InputError, match='the table, row 3: column "x" holds "twelve"'):
        load(plan_table(pd.DataFrame({"x": [1, 2, "twelve"]}), DEFAULTS, piece_bytes=1))
    with pytest.raises(InputError, match='column "x" holds a list'):
        load(plan_table(pa.table({"x": [[1]]}), DEFAULTS))
    with pytest.raises(InputError, match="no rows"):
        load(plan_table(frame[:0], DEFAULTS))


def test_workbooks_zips_and_polars_read_like_their_csv_twin(tmp_path):
    frame = pl.DataFrame(
        {
            "n": [1.5, 2.0],
            "code": pl.Series(["02134", "10115"], dtype=pl.Categorical),
            "day": [date(1955, 4, 3), None],
            "flag": [True, False],
            "note": ['a, "b"', "c"],
        }
    )
    frame.write_csv(tmp_path / "t.csv")
    twin = load(plan([str(tmp_path / "t.csv")], DEFAULTS))
    assert load(plan_table(frame, DEFAULTS)) == twin
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "t.csv", "export/t.csv")
        archive.writestr("README.txt", "Hello")
    assert load(plan([str(tmp_path / "t.zip")], DEFAULTS)) == twin

    with xlsxwriter.Workbook(book := str(tmp_path / "t.xlsx")) as workbook:
        workbook.add_worksheet("About").write("A1", "An export")
        workbook.add_worksheet("Data").write("A1", "Sales in 2024")
        frame.write_excel(workbook, "Data", position="B3")
    with pytest.raises(InputError, match='"About", "Data". Name one in input.sheet'):
        plan([book], DEFAULTS)
    assert load(plan([book], InputSettings(sheet="data"))) == twin


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    pd.DataFrame({"a": range(2000)}).to_excel(path := tmp_path / "book.xlsx", index=False)
    monkeypatch.setattr(
        "tabrail.modules.reading.containers.MAX_WORKBOOK_BYTES", 2 * path.stat().st_size
    )
    with pytest.raises(InputError, match="Save its sheet as CSV"):
        plan([str(path)], InputSettings())


def test_spooled_cells_are_those_of_the_files(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1, x\n,\n2,\n")
    (tmp_path / "2.csv").write_text("a,b\n")
    pd.DataFrame({"a": [3.5, None], "b": ["y", "x"]}).to_parquet(tmp_path / "3.parquet")
    (chunk,) = plan(sorted(map(str, tmp_path.iterdir())), DEFAULTS)
    once = replace(chunk, spool=str(tmp_path / "spool"))
    assert survey(once, DEFAULTS) == survey(chunk, DEFAULTS)
    direct, spooled = (
        [(batch.to_pylist(), list(pieces)) for batch, pieces in read_cells_and_pieces(own)]
        for own in (chunk, once)
    )
    assert direct == spooled
    assert [pieces for _, pieces in direct] == [[0, 0], [2, 2]]
