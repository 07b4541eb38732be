"""Files as people save them: layout, types, refusals and the saved schema."""

import bz2
import json
import subprocess
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pydantic import ValidationError

from tabrail.modules.errors import InputError
from tabrail.modules.reading import (
    Column,
    InputSettings,
    cells,
    convert,
    convert_values,
    describe,
    inspect,
    plan,
)
from tabrail.modules.reading.limits import MAX_CELL_BYTES, MAX_COLUMNS

INPUTS = Path(__file__).parent / "inputs"
CASES = json.loads((INPUTS / "expected.json").read_text(encoding="utf-8"))
DEFAULTS = InputSettings()
DAY = datetime(2024, 4, 3)


@pytest.fixture
def read(tmp_path):
    def read(content, known=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings = InputSettings(**options)
        chunks = plan([str(path)], settings)
        reading = describe(chunks, settings, known)
        batches = [convert(b, reading.columns, settings) for c in chunks for b in cells(c)]
        table = pa.Table.from_batches(batches)
        assert reading.rows == len(table)
        assert reading.missing == {name: table[name].null_count for name in table.schema.names}
        return reading, table.to_pydict()

    return read


def column_of(*values):
    return "x,y\n" + "".join(f'"{value}",a\n' for value in values)


@pytest.mark.parametrize("name", CASES)
def test_sample_files(name):
    case = CASES[name]
    if "refused_naming" in case:
        with pytest.raises(InputError) as error:
            inspect(str(INPUTS / name), DEFAULTS)
        assert all(word in str(error.value) for word in case["refused_naming"])
        return
    found = inspect(str(INPUTS / name), DEFAULTS)
    assert set(found["columns"]) == set(case["columns"])
    for column, (kind, values) in case["columns"].items():
        assert (found["columns"][column]["type"], found["rows"]) == (kind, len(values))
        if kind == "datetime":
            values = [datetime.fromisoformat(value).isoformat() for value in values]
        assert [row[column] for row in found["head"]] == values


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('n, s\n1, "é, b"\n2, c \n', {}),
        ('n,s\n1,"é, b" \n   \n2,c', {}),
        ('n,s,\n1,"é, b",\n2,c,\n,,\n', {}),
        ('n,s\n1,"é, b",\n2,c,\n', {}),
        ("sep=|\nn|s\n1|e\u0301, b\n2|\u00a0c\n", {}),
        ('# made on Monday, by us, for you\nn,s\r1,"é, b"\r\n2,c\n\x1a', {}),
        (bz2.compress("n;s\n1;é, b\n2;c\n".encode()), {}),
        ("\ufeffn\ts\r\n1\té, b\r\n2\tc\r\n".encode("utf-16-be"), {}),
        ("n:s\n1:é, b\n2:c\n".encode("cp850"), {"separator": ":", "encoding": "cp850"}),
        ('n   s\n1   "é, b"\n2   c\n', {"separator": " "}),
        ("n,s\n1,'é, b'\n2,c\n", {"quote": "'"}),
        ('\ufeff1,"é, b"\n2,c\n', {"column_names": ["n", "s"]}),
        ('by,us\n\nn,s\n1,"é, b"\n2,c\n', {"header_row": 3}),
    ],
)
def test_layouts_read_like_the_clean_file(read, content, options):
    assert read(content, **options)[1] == {"n": [1, 2], "s": ["é, b", "c"]}


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1.234,5", "1.000", "1\u202f234,5", "1'000"], [1234.5, 1000, 1234.5, 1000]),
        (["(12.5)", "3-", "\u22124", "+5", "１２"], [-12.5, -3, -4, 5, 12]),
        (["$1.50", "-$2", "1e3", ".5"], [1.5, -2, 1000, 0.5]),
        (["12.3%", "#DIV/0!", "n/a", "-inf", "null"], [0.123, None, None, None, None]),
        (["9007199254740991", "1"], [2**53 - 1, 1]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["3 Apr 2024", "April 3rd, 2024", "03-APR-24", "03.04.2024", "2024/4/3"], [DAY] * 5),
        (["2024-04-03T02:00:00+02:00", "Tue, 2 Apr 2024 19:00 -0500"], [DAY] * 2),
        (["4/3/24 12:00 AM", "4/13/24 1:05 pm", "NA"], [DAY, datetime(2024, 4, 13, 13, 5), None]),
        (["", "?"], [None, None]),
        (["TRUE", "NA", "FALSE"], ["TRUE", None, "FALSE"]),
        (["1", "0"] * 20 + ["True", "False"], ["1", "0"] * 20 + ["True", "False"]),
    ],
)
def test_spellings(read, spelled, values):
    assert read(column_of(*spelled))[1]["x"] == values


@pytest.mark.parametrize(
    ("spelled", "options", "values"),
    [
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["1,234", "2"], {"thousands": ""}, [1.234, 2]),
        (["03/04/2024"], {"date_order": "day_first"}, [DAY]),
        (["20240403", "2024-04-03"], {"date_formats": {"X": "%Y%m%d"}}, [DAY, DAY]),
        (["007", "8"], {"types": {"x": "number"}}, [7, 8]),
        (["1.50", "NA"], {"types": {"x": "text"}}, ["1.50", "NA"]),
        (["-999.0", "1", "twelve"], {"missing_values": [-999, "twelve"]}, [None, 1, None]),
        (["a", "b"], {"missing_values": {"x": ["a"]}}, [None, "b"]),
    ],
)
def test_settings_override_detection(read, spelled, options, values):
    assert read(column_of(*spelled), **options)[1] == {"x": values, "y": ["a"] * len(values)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n1,"a\nb"\n\n2,c\ntwelve,d\n', 'data.csv, line 6: column "x" holds "twelve"'),
        (column_of(*range(20), *["unknown"] * 9), 'line 22: column "x" holds "unknown"'),
        (column_of("2024-02-28", "2024-02-29", "2024-02-30"), 'line 4: .* "2024-02-30"'),
        (column_of("25/04/2024", "04/25/2024"), "line 3: .* month first, but also"),
        ("x;y\n1.234;a\n2;b\n", 'line 2: column "x" holds "1.234".*input.decimal'),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote"),
        ('x,y\n1,"a\n2,"b"\n3,c\n', "line 2: a quote"),
        ("x,y\n1,a\n2,b,c\n3,d\n", "line 3: .* 3 cells"),
        ("x,y\n" + "1,a\n" * 200 + "," * 20_000_000 + "\n", "line 202 is over the limit"),
        ("x,y\n" + "1,a\n" * 200 + "b," * 100_000 + "\n", "line 202: .* 100001 cells"),
        ("x,y\na,b,c\nd,e,f\n", "line 2: .* 3 cells"),
        ("x,y,\n" + "1,a,\n" * 200 + "2,b,c\n", "line 202"),
        ("39,a,7\n50,b,8\n", "line 1: .* look like values"),
        ("x,X \n1,2\n", "repeats"),
        ("", "is empty"),
        ('[{"x": 1}]', "JSON"),
        (b"PK\x03\x04....", "workbook"),
        (b"\x1f\x8b\x08\x00\x00\x00", "cannot be read"),
        ("x,y\n1,a\n".encode("utf-16-le"), "input.encoding"),
        (b"x,y\n" + (b"1," + b"a" * 998 + b"\n") * 2200 + b"2,\xe9\n", "line 2202: .*encoding"),
        ("x,y\n1,a\n2," + "a" * (MAX_CELL_BYTES + 1), 'line 3: .*"y" is over the limit'),
        (",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)), "5,001 columns"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_refusals_name_the_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (column_of(*range(100, 300), "V57", "V58", "E888", "V45"), "read as text"),
        (column_of(*[1, 2, 3, "5more"] * 10), "read as text"),
        (column_of("02100", "10115"), "would lose digits"),
        (column_of("12 kg", "3 kg"), "units"),
        (column_of("1,234", "5"), "thousands"),
        (column_of("$1", "€2"), "currencies"),
        ("Sales\n\nx,y\n1,a\n", 'skipped "Sales"'),
        ("By,us\n\nx,y,z\n1,a,b\n", 'skipped "By,us"'),
        ("x,y,\n1,a,b\n", "column_3"),
        (",x\n0,a\n1,b\n", "column_1"),
        ("x,y\na,1\nb,2\nTotal,3\n", "totals"),
        ("x,y\nété,1\n".encode("cp1252"), "Windows-1252"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_guesses_are_reported(read, content, note):
    [found] = read(content)[0].notes
    assert note in found


def test_known_columns_decide_how_a_small_file_is_read(read):
    training = "Day;Zip;Fare;Age;Tip\n25/04/2024;02100;1,5;30;1\n"
    known = read(training)[0].columns
    assert [Column(**json.loads(json.dumps(asdict(column)))) for column in known] == known
    assert read(training, known)[0].columns == known

    reading, table = read("zip;day;fare;age;tip\n10115;03/04/2024;1,234;30,5;\n", known)
    assert table == {"Zip": ["10115"], "Day": [DAY], "Fare": [1.234], "Age": [30.5], "Tip": [None]}
    assert reading.columns[-1] == known[-1]
    assert not reading.conflicts


def test_a_file_saved_with_the_other_decimal_mark_reads_right(read):
    known = read("a,b,day\n1.5,1234,25/04/2024\n")[0].columns
    table = read("a;b;day\n1,5;1.234;2024-04-03\n", known)[1]
    assert table == {"a": [1.5], "b": [1234], "day": [DAY]}


@pytest.mark.parametrize(
    ("column", "spelled", "found", "example"),
    [
        (Column("X", "number"), ["1", "twelve", "3"], "text", "twelve"),
        (Column("X", "number"), ["", "03/04/2024"], "text", "03/04/2024"),
        (Column("X", "number", True), ["1", "9" * 17], "text", "9" * 17),
        (Column("X", "datetime"), ["", "45385"], "number", "45385"),
        (
            Column("X", "datetime", date_order="day_first"),
            ["03/04/2024", "04/25/2024"],
            "datetime",
            "04/25/2024",
        ),
    ],
)
def test_cells_that_contradict_the_schema_are_conflicts(read, column, spelled, found, example):
    reading, _ = read(column_of(*spelled), [column])
    [conflict] = reading.conflicts
    assert (conflict.column, conflict.expected, conflict.found) == ("X", column.kind, found)
    assert (reading.columns[0].kind, conflict.examples) == (found, [example])
    assert f'data.csv, line 3: column "x" holds "{example}", but the schema' in conflict.message


def test_settings_are_checked(read):
    with pytest.raises(InputError, match='input.types: .* Did you mean "fare"'):
        read("fare,y\n1,a\n", types={"fair": "text"})
    with pytest.raises(InputError, match="line 2: .* the config says"):
        read("fare,y\n1,a\n", types={"y": "number"})
    for options in (
        {"encoding": "latin-99"},
        {"separator": ",,"},
        {"date_formats": {"x": "DD/MM/YYYY"}},
        {"decimal": ",", "thousands": ","},
    ):
        with pytest.raises(ValidationError):
            InputSettings(**options)


def test_json_scalars_follow_the_same_rules():
    columns = [Column("n", "number", True, ","), Column("s", "text"), Column("t", "datetime")]
    values = {
        "N": [1.234, "1.234", " NA", None],
        "s": [True, 7.0, " NA ", "?"],
        "t": ["2024-04-03", "3 Apr 2024", None, ""],
    }
    found = convert_values(values, columns, DEFAULTS)
    assert found["n"].tolist() == pytest.approx([1.234, 1234, *[float("nan")] * 2], nan_ok=True)
    assert found["s"] == ["true", "7", "NA", None]
    assert found["t"].tolist() == [DAY, DAY, None, None]
    for name, bad in (("N", "twelve"), ("s", ["a"]), ("t", "03/04/2024")):
        with pytest.raises(InputError, match=f'Column "{name.lower()}" holds'):
            convert_values(values | {name: [bad]}, columns, DEFAULTS)


def test_convert_refuses_what_does_not_fit():
    batch = pa.record_batch({"x": ["1", "1.5"]})
    with pytest.raises(InputError, match='"1.5", which is not a whole number'):
        convert(batch, [Column("x", "number", integer=True)], DEFAULTS)
    with pytest.raises(InputError, match='no column "z"'):
        convert(batch, [Column("z", "text")], DEFAULTS)


def test_reading_imports_no_heavy_library(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("n,t,s\n" + "".join(f"{i}.5,{2000 + i}-01-01,é{i}\n" for i in range(99)))
    script = (
        "import sys; from tabrail.modules.reading import *; inspect(sys.argv[1], InputSettings());"
        "print({'pandas', 'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"
