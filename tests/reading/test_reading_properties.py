"""Round trips, and that every shortcut agrees with the rule that it stands for."""

import bz2
import csv
import gzip
import io
from datetime import datetime
from itertools import accumulate

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from tabrail.modules.errors import InputError
from tabrail.modules.reading import Column, InputSettings, convert, describe, plan, read_cells
from tabrail.modules.reading.columns import build_rules
from tabrail.modules.reading.cutting import _find_row_end
from tabrail.modules.reading.dialect import Dialect
from tabrail.modules.reading.shapes import FEW, find_shape, group_by_shape
from tabrail.modules.reading.text import tidy

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
awkward = st.text('ab1 ,;"\né−語', max_size=6)
rows = st.lists(st.tuples(st.integers(-999, 999), awkward, awkward), min_size=1, max_size=8)
times = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))
spellings = st.one_of(
    st.text("0019.,-", min_size=1, max_size=7),
    st.builds("{}{}{}".format, st.integers(-2000, 2000), st.sampled_from(".,"), st.integers(0)),
    st.floats().map(str),
    st.floats(-1e4, 1e4).map("{:.3e}".format),
    st.integers().map(str),
    times.map(datetime.isoformat),
    st.sampled_from(["V57", "E8", "5 kg", "5kg", "NA", "#REF!", "Apr 3, 2024", "2024-02-30", "$1"]),
    st.sampled_from(
        ["R$ 1,50", "5 EUR", "kr 3", "PHP7", "03APR24", "2024M04", "Apr2024", "2024Q2"]
    ),
    st.sampled_from(["2:30 PM", "14:30", "\\N", "n.a.", "4/25/55", "Wed Apr  3 02:00:00 CET 2024"]),
    awkward.map(tidy),
)
options = st.sampled_from(
    [{}, {"decimal": ","}, {"decimal": "."}, {"thousands": ""}, {"missing_values": ["0", "1"]}]
)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def load(folder, content):
    (folder / "data.csv").write_bytes(content)
    chunks = plan([str(folder / "data.csv")], InputSettings())
    columns = describe(chunks, InputSettings(), [Column("a", "text"), Column("b", "text")]).columns
    batches = [convert(batch, columns, InputSettings()) for c in chunks for batch in read_cells(c)]
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


@quick
@given(
    rows,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_dialect_round_trips(tmp_path_factory, rows, separator, quoting, end, encoding):
    text = as_csv(
        [("n", "a", "b"), *rows], delimiter=separator, quoting=quoting, lineterminator=end
    )
    expected = [(n, a.strip() or None, b.strip() or None) for n, a, b in rows]
    assert load(tmp_path_factory.getbasetemp(), text.encode(encoding)) == expected


@quick
@given(
    st.lists(st.tuples(st.integers(0, 999), awkward, awkward), min_size=4, max_size=8),
    st.sampled_from(",;\t| "),
    st.sampled_from([{}, {"quotechar": "'"}, {"doublequote": False, "escapechar": "\\"}]),
    st.sampled_from(["", "Our shop\n", "Account{0}Main{0}EUR\nOwner{0}Us{0}Ltd\n\n"]),
    st.sampled_from(["", "Source: our till\n", "\nAll figures are provisional.\n"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress]),
)
def test_quotes_margins_and_packing_round_trip(
    tmp_path_factory, rows, separator, quotes, above, below, pack
):
    rows = [(n, f'{a}"', b.replace("\n", "")) for n, a, b in rows]
    rows = (
        [(n, a.replace('"', "’").replace("\n", ""), b.replace('"', "")) for n, a, b in rows]
        if "quotechar" in quotes
        else rows
    )
    table = as_csv([("n", "a", "b"), *rows], delimiter=separator, quoting=csv.QUOTE_ALL, **quotes)
    text = table if separator == " " else above.format(separator) + table + below
    expected = [(n, a.strip(), b.strip() or None) for n, a, b in rows]
    assert load(tmp_path_factory.getbasetemp(), pack(text.encode())) == expected


@quick
@given(st.text('a1,,"" \n\n', max_size=30))
def test_broken_text_is_refused_or_keeps_every_row(tmp_path_factory, body):
    text = "a,b\n" + "p,q\n" * 30 + body
    try:
        found = load(tmp_path_factory.getbasetemp(), text.encode())
    except InputError as error:
        assert "data.csv, line" in str(error)
        return
    parsed = list(csv.reader(io.StringIO(text), skipinitialspace=True))[1:]
    expected = [tuple(cell.strip() or None for cell in row) for row in parsed]
    assert found == [row for row in expected if any(row)]


@quick
@given(rows)
def test_a_cut_never_falls_inside_a_cell(rows):
    lines = [as_csv([row]).encode() + b'5" pipe,a,b\n' for row in rows]
    ends = set(accumulate(size for line in lines for size in (len(line) - 12, 12)))
    data, dialect = b"".join(lines), Dialect("utf_8", ",", '"', 0, (), ())
    cuts = {i + end for i in range(len(data)) if (end := _find_row_end(data[i:], dialect))}
    assert cuts
    assert cuts <= ends


@quick
@given(st.lists(spellings, min_size=10, max_size=30), options)
def test_bulk_shapes_agree_with_single_cells(texts, options):
    texts = texts + ["word"] * (FEW + 1)
    rules = build_rules("x", InputSettings(**options))
    groups = group_by_shape(pa.array(texts), rules)
    found = sorted((i, shape) for shape, members in groups.items() for i in members)
    assert found == [(i, find_shape(text, rules)) for i, text in enumerate(texts)]


@quick
@given(st.lists(spellings, min_size=10, max_size=30), options, st.sampled_from(".,"))
def test_bulk_conversion_agrees_with_single_cells(texts, options, decimal):
    chosen = InputSettings(**options)
    fillers = {"number": "{}", "datetime": "{}-01-01"}
    for kind, filler in fillers.items():
        columns = [Column("x", kind, decimal=decimal)]
        fitting = [
            text for text in texts if find_shape(text, build_rules("x", chosen)).kind == kind
        ]
        batch = pa.record_batch({"x": fitting + [filler.format(2000 + i) for i in range(FEW + 1)]})
        single = [convert(batch[i : i + 1], columns, chosen)[0][0] for i in range(len(fitting))]
        assert list(convert(batch, columns, chosen)[0])[: len(fitting)] == single


@quick
@given(times, st.sampled_from(["%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y.%m.%d %X"]))
def test_times_round_trip(time, spelling):
    batch = pa.record_batch({"x": [time.strftime(spelling)]})
    found = convert(batch, [Column("x", "datetime", date_order="day_first")], InputSettings())
    assert found[0].to_pylist() == [time.replace(microsecond=0)]
