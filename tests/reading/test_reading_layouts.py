"""Partitioned folders, headers of several lines, margins, typed numbers and nested columns."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.errors import InputError
from tabrail.modules.reading import Column, InputSettings, convert, inspect, plan, read_cells
from tabrail.modules.reading.partitions import find_root
from tabrail.modules.validation.findings import Finding

DEFAULTS = InputSettings()


def lines(pattern, count=30):
    return "".join(pattern.format(i=i, day=i % 28 + 1, odd=i % 2) + "\n" for i in range(count))


def look(folder, text, name="table.csv", **more):
    (folder / name).write_text(text)
    return inspect(str(folder / name), DEFAULTS, **more)


WEATHER, SALES = lines("2024-01-{day:02},{i}.5"), lines("r{i},{i},2,3,4")
GROUPED = ["Region", "Sales Q1", "Sales Q2", "Costs Q1", "Costs Q2"]
IMPORT_IDS = ",".join(['"{""ImportId"":""QID1""}"'] * 2)
LAYOUTS = {
    "Qualtrics": (f"date,temp\nWhen?,How warm?\n{IMPORT_IDS}\n{WEATHER}", ["date", "temp"]),
    "questions": (f"date,temp\nWhen was it?,How warm?\n{WEATHER}", ["date", "temp"]),
    "SurveyMonkey": (
        "id,Cycle?,Walk?\n,Response,Response\n" + lines("{i},a{odd},b{odd}"),
        ["id", "Cycle?", "Walk?"],
    ),
    "tick boxes": (
        "id,day,Uses,\n,,Bus,Car\n" + lines("{i},2024-01-01,Bus,Car"),
        ["id", "day", "Uses Bus", "Uses Car"],
    ),
    "merged cells": (f"Region,Sales,,Costs,\n,Q1,Q2,Q1,Q2\n{SALES}", GROUPED),
    "groups above": (f",Sales,,Costs,\nRegion,Q1,Q2,Q1,Q2\n{SALES}", GROUPED),
    "pandas": (f",Sales,Sales,Costs,Costs\n,Q1,Q2,Q1,Q2\nRegion,,,,\n{SALES}", GROUPED),
    "details": (f"Station,Oslo\nExported,2024-02-01\ndate,temp\n{WEATHER}", ["date", "temp"]),
    "a small table": (f"north,east\n52.5,13.4\n\ndate,temp\n{WEATHER}", ["date", "temp"]),
    "a rule": (f"date,temp\n{WEATHER}------\nMet Office, 2024.\nDraft\n", ["date", "temp"]),
    "R": ('"mpg"\n' + lines('"Mazda RX{i}" {i}.5'), ["column_1", "mpg"]),
    "R, unquoted": ("mpg;cyl\n" + lines("car{i};{i},5;4"), ["column_1", "mpg", "cyl"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_names_and_only_its_rows(tmp_path, layout):
    found = look(tmp_path, LAYOUTS[layout][0])
    assert (list(found["columns"]), found["rows"]) == (LAYOUTS[layout][1], 30)


@pytest.mark.parametrize("first", ["Bob,,", "Bob,NA,NA", "Bob,5,"])
def test_a_first_row_with_gaps_is_no_header(tmp_path, first):
    assert look(tmp_path, f"name,age,size\n{first}\n" + lines("n{i},{i},3"))["rows"] == 31


@pytest.mark.parametrize("first", ["Bob,twelve,3", "Bob,unknown,unknown", "Al,1,2\nBob,old,tall"])
def test_a_mistyped_early_row_is_refused_and_not_lost(tmp_path, first):
    with pytest.raises(InputError, match="other cells hold a number"):
        look(tmp_path, f"name,age,size\n{first}\n" + lines("n{i},{i},3"))


@pytest.mark.parametrize("mark", "/.")
def test_dates_that_lie_closer_with_the_year_first_are_ambiguous(tmp_path, mark):
    with pytest.raises(InputError, match="the year or the day first"):
        look(tmp_path, "d,x\n25/06/03,1\n25/06/17,2\n25/07/29,3\n".replace("/", mark))


def test_dates_that_lie_closer_with_the_day_first_are_not(tmp_path):
    found = look(tmp_path, "d,x\n25/06/24,1\n13/06/24,2\n02/07/25,3\n")
    assert found["head"][0]["d"] == "2024-06-25T00:00:00"


@pytest.mark.parametrize("data", ["sales", "sales/**/*.parquet"])
def test_partition_keys_are_columns(tmp_path, data):
    frame = pd.DataFrame({"x": [1, 2, 3], "month": ["09", "10", "10"], "town": ["a/b", "c", None]})
    frame.to_parquet(tmp_path / "sales", partition_cols=["month", "town"])
    head = inspect(f"{tmp_path}/{data}", DEFAULTS)["head"]
    assert sorted(tuple(row.values()) for row in head) == [
        (1, 9, "a/b"),
        (2, 10, "c"),
        (3, 10, None),
    ]


def test_a_finding_names_a_file_by_its_path_within_the_data():
    paths = ["/lake/week=08/part-0.parquet", "/lake/week=09/part-0.parquet"]
    finding = Finding(check="drift", column="x", expected="a", found="b", files=paths[1:])
    finding.folder = find_root(paths)
    assert finding.summary.startswith('Column "x" in "week=09/part-0.parquet"')


@pytest.mark.parametrize("data", ["orders", "orders/**/*.parquet", "orders/data"])
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, data, log, name):
    for path in tmp_path / "orders" / log, tmp_path / "orders/data/day=1/0.parquet":
        path.parent.mkdir(parents=True)
        pd.DataFrame({"x": [1]}).to_parquet(path)
    with pytest.raises(InputError, match=f"{name}.*in Python"):
        inspect(f"{tmp_path}/{data}", DEFAULTS)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.integers(-(10**7), 10**7).map(lambda n: n / 1000), min_size=1, max_size=40))
def test_a_json_number_keeps_its_value_under_decimal_commas(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("json") / "rows.jsonl"
    path.write_text("".join(json.dumps({"x": value}) + "\n" for value in values))
    (batch,) = read_cells(plan([str(path)], DEFAULTS)[0])
    assert convert(batch, [Column("x", "number", decimal=",")], DEFAULTS)[0].to_pylist() == values


def test_an_empty_json_object_is_a_row_to_answer(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{}\n{"a": 1}\n\n{}\n{"a": null}\n')
    (chunk,) = plan([str(tmp_path / "rows.jsonl")], DEFAULTS)
    assert sum(map(len, read_cells(replace(chunk, keep_empty_rows=True)))) == 4


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_a_nested_column_is_refused_unless_it_is_dropped(tmp_path, name):
    frame = pd.DataFrame({"tags": [["a"], ["b", "c"]], "x": [1, 2]})
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    assert inspect(str(tmp_path / name), DEFAULTS, drop=["tags"])["rows"] == 2
    with pytest.raises(InputError, match="--drop"):
        inspect(str(tmp_path / name), DEFAULTS)


@pytest.mark.parametrize("corner", ["AZ1048576", "XFD1048576"])
def test_a_workbook_with_a_far_stray_cell_is_refused(tmp_path, corner):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write(corner, "stray")
    with pytest.raises(InputError, match="stray cell"):
        inspect(str(tmp_path / "book.xlsx"), DEFAULTS)
