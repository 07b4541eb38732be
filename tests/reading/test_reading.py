"""Files as people save them: layout, types, refusals and the saved schema."""

import bz2
import csv
import gzip
import json
import subprocess
import sys
from dataclasses import asdict
from datetime import datetime

import pyarrow as pa
import pytest
from helpers import ROOT
from pydantic import ValidationError

from tabrail.modules.errors import InputError
from tabrail.modules.reading import (
    Column,
    InputSettings,
    convert,
    convert_values,
    describe,
    inspect,
    plan,
    read_cells,
)
from tabrail.modules.reading.dates import infer_last_year, read_date
from tabrail.modules.reading.limits import MAX_CELL_BYTES, MAX_COLUMNS

INPUTS = ROOT / "tests/inputs"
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
        batches = [convert(b, reading.columns, settings) for c in chunks for b in read_cells(c)]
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
        assert found["columns"][column]["type"] == kind
        assert found["rows"] == case.get("rows", len(values))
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
        ("'n','s'\n1,'é, b'\n2,'c'\n", {}),
        (' n   s \n 1   "é, b"\n 2   c  \n', {}),
        ('n,s\n1,"é, b"\n\ufeffn,s\n2,c\n', {}),
        ('n,s\n1,"é, b"\n2,c\n\nFigures are rounded, it says, to "tens".\n* see above\n', {}),
        ('n,s\n1,"é, b"\n2,c\n(2 rows affected)\n', {}),
        ('{"n": 1, "s": "é, b"}\n\n{"s": "c", "n": 2.0}', {}),
        (gzip.compress('{"n": 1, "s": "é, b"}\n{"n": "2", "s": "c"}\n'.encode(), mtime=0), {}),
        (bz2.compress("n;s\n1;é, b\n2;c\n".encode(), 1), {}),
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
        (["03APR2024", "03apr24:00:00:00", "Wed Apr  3 02:00:00 CEST 2024"], [DAY] * 3),
        (["2024-04-02 20:00 EDT", "2024-04-03T09:00 Asia/Tokyo", "0000-00-00"], [DAY, DAY, None]),
        (["2024-04", "2024M04", "Apr 2024", "04/2024", "2024-Q2"], [datetime(2024, 4, 1)] * 5),
        (["14:30", "2:30 PM", "26:00:01.5", "NA"], [52_200, 52_200, 93_601.5, None]),
        (["USD 450.00", "$3", "2 USD", "..", ":", "n.a."], [450, 3, 2, None, None, None]),
        (["12,50 zł", "1 200,00 zł"], [12.5, 1200]),
        (["USD 1", "EUR 2"], ["USD 1", "EUR 2"]),
        (["PHP7", "PHP8"], ["PHP7", "PHP8"]),
        (["a", "\\N", "NA", "b"], ["a", None, "NA", "b"]),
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
        (["24-04-03"], {"date_order": "year_first"}, [DAY]),
        (["45385"], {"date_formats": {"x": "spreadsheet_days"}}, [DAY]),
        (["1712102400000"], {"date_formats": {"x": "epoch_milliseconds"}}, [DAY]),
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
        ("x,x \n1,2\n", "repeats"),
        ("", "is empty"),
        ('[{"x": 1}]', "JSON"),
        (b"PK\x03\x04" + b"." * 99, "workbook"),
        ('{"x": 1}\n{"x": [2]}\n', 'line 2: column "x" holds a list'),
        ('{"x": 1}\n\n{"x": 2}\n{"x": 3}\n{"x": "twelve"}\n', 'line 5: column "x"'),
        ("x,y\n1,a\n2,b\n\n3\n", "line 5: .* 1 cell"),
        (column_of("24-01-15", "23-12-28"), "the day or the year first"),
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
        (column_of("59:30", "1:02:10"), "read as text: write all"),
        (column_of("1,234", "5"), "thousands"),
        (column_of("$1", "€2"), "currencies"),
        ("Sales\n\nx,y\n1,a\n", 'skipped "Sales"'),
        ("By,us\n\nx,y,z\n1,a,b\n", 'skipped "By,us"'),
        ("x,y,\n1,a,b\n", "column_3"),
        (",x\n0,a\n1,b\n", "column_1"),
        ("x,y\na,1\nb,2\nTotal,3\n", "totals"),
        ("ville,y\nNîmes,1\nSète,2\n".encode("cp1252"), "Windows-1252"),
        ("x,y\n1,a\nSource: us,\n", '"Source: us" below'),
        ("x,y\n1,a\nx,y\n2,b\n", "header comes again"),
        (column_of("4/25/55", "7/14/88"), "1933 to 2032"),
        (column_of(20240131, 20240201, 20231224), '"%Y%m%d"'),
        ("day,y\n45385,a\n45386,b\n45390,c\n", "spreadsheet_days"),
        ("sent_at,y\n1712102400,a\n1712102401,b\n1712102402,c\n", "epoch_seconds"),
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


@pytest.mark.parametrize(
    ("years", "first", "last"),
    [
        ([55, 62, 88], 1955, 1988),
        ([35, 60, 80, 99, 5], 1935, 2005),
        ([25, 40, 55], 2025, 2055),
        ([98, 3, 24], 1998, 2024),
        (range(100), 1928, 2027),
    ],
)
def test_two_digit_years_lie_together_and_start_by_about_now(years, first, last):
    limit = infer_last_year(years, now=2027)
    read = [read_date(f"1/13/{year:02}", "month_first", None, limit).year for year in years]
    assert (min(read), max(read)) == (first, last)


def test_a_saved_schema_keeps_the_meaning_of_its_cells(read):
    known = [Column("a", "datetime", date_order="day_first"), Column("b", "text")]
    known += [Column("c", "text"), Column("d", "number")]
    table = read('a,b,c,d\n24-01-55,\\N,14:30,"1,2"\n', known)[1]
    assert table == {"a": [datetime(2055, 1, 24)], "b": ["\\N"], "c": ["14:30"], "d": [1.2]}


def test_a_setting_for_one_name_spares_another_that_differs_only_in_case(read):
    table = read("AGE,Age\n1,2\n", types={"AGE": "text"}, missing_values={"AGE": ["2"]})[1]
    assert table == {"AGE": ["1"], "Age": [2]}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Rent £700", "Salary"]),
        ("cp1252", ["Logroño", "Málaga", "A Coruña"]),
        ("cp1252", ["Århus", "Køge", "Næstved"]),
        ("cp1250", ["Łódź", "Kraków", "Poznań"]),
        ("cp932", ["東京", "大阪"]),
    ],
)
def test_windows_code_pages(read, encoding, words):
    rows = "".join(f"2024-01-{n % 28 + 1:02},{word},{n}\n" for n, word in enumerate(words * 99))
    assert read(f"date,place,n\n{rows}".encode(encoding))[1]["place"] == words * 99


@pytest.mark.parametrize(
    "content",
    [
        "name\nAda Lovelace\nAlan Turing\nKurt Gödel\n",
        "x,y\n'tis,a\n'twas,b\n",
        'x,y\na,"C:\\dir\\"\nb,"D:\\"\n',
        'x,y\na,b\nc,"one\n\nSource: the last line of a cell"\n',
        "x,y\na,b\n\nNew York,\n",
    ],
)
def test_what_only_resembles_a_dialect_or_a_note_stays_data(read, content):
    names, *rows = filter(None, csv.reader(content.splitlines(keepends=True)))
    assert read(content)[1] == {n: [row[i] or None for row in rows] for i, n in enumerate(names)}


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
