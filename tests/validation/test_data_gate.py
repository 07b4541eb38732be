import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from google.protobuf import text_format
from helpers import ADULT, ROOT, examples, plain

from tabrail.modules import reading
from tabrail.modules.dataset.ingest import ingest
from tabrail.modules.dataset.table import Contract
from tabrail.modules.support.parallel import Threads
from tabrail.modules.validation import learnable
from tabrail.modules.validation.described import Described
from tabrail.modules.validation.findings import grade_findings
from tabrail.modules.validation.gate import compare
from tabrail.modules.validation.schema_file import as_column, read_schema
from tabrail.modules.validation.schema_inference import amend_schema, infer_schema
from tabrail.modules.validation.statistics import compute_sample_statistics, compute_statistics
from tabrail.pipeline import Config


class Gate:
    """Knows the first half of Adult."""

    def __init__(self, folder):
        frame = pd.read_csv(ADULT, skipinitialspace=True, na_values="?")
        frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index // 50, "D")
        frame["id"] = frame.index
        self.beam, self.later = Threads([], str(folder)), frame[16_000:22_000]
        self.known = self.describe(frame[:16_000], Contract(), Config(label="income"))
        self.schema = infer_schema(self.known)

    def describe(self, frame, contract, config):
        table, parts, *_ = ingest(
            reading.plan_table(frame, config.input), config, contract, self.beam
        )
        paths = {"all": [part.path for part in parts]}
        return Described(table, compute_statistics(paths, table, [], self.beam)["all"])

    def __call__(self, frame, schema=None, known=None, **settings):
        schema = schema or self.schema
        config = Config(label="income" if "income" in frame else None, **settings)
        self.last = self.describe(
            frame, Contract(columns=list(map(as_column, schema.feature)), task="binary"), config
        )
        return grade_findings(
            compare(self.last, schema, known or self.known, config.validation), config.validation
        )

    def edited(self, name, text, shared=""):
        schema = text_format.Merge(
            shared, type(self.schema).FromString(self.schema.SerializeToString())
        )
        text_format.Merge(text, next(feature for feature in schema.feature if feature.name == name))
        return schema


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


def stops(found):
    return {(finding.check, finding.column) for finding in found.blocking}


def every(frame, step):
    return np.arange(len(frame)) % step > 0


FAULTS = {
    "lost": (lambda f: f.drop(columns="age"), "lost_column", ["age"]),
    "word": (
        lambda f: f.assign(age=f.age.where(every(f, 5000), "twelve")),
        "changed_type",
        ["age"],
    ),
    "class": (
        lambda f: f.assign(income=f.income.where(every(f, 10), "unsure")),
        "new_class",
        ["income"],
    ),
    "one class": (lambda f: f[f.income == "<=50K"], "lost_class", ["income"]),
    "gaps": (lambda f: f.assign(race=f.race.where(every(f, 2))), "missing_jump", ["race"]),
    "emptied": (lambda f: f.assign(age=None), "missing_jump", ["age"]),
    "months": (lambda f: f.assign(age=f.age * 12), "changed_unit", ["age"]),
    "miles": (lambda f: f.assign(fnlwgt=f.fnlwgt / 1.609), "changed_unit", ["fnlwgt"]),
    "cents": (
        lambda f: f.assign(**{"capital-gain": f["capital-gain"] * 100}),
        "changed_unit",
        ["capital-gain"],
    ),
    "sign": (lambda f: f.assign(age=-f.age), "changed_unit", ["age"]),
    "numbers": (
        lambda f: f.rename(columns={"age": "hours-per-week", "hours-per-week": "age"}),
        "swapped_columns",
        ["age", "hours-per-week"],
    ),
    "texts": (lambda f: f.assign(sex=f.race, race=f.sex), "swapped_columns", ["sex", "race"]),
    "stuck": (lambda f: f.assign(sex="Male"), "gone_constant", ["sex"]),
    "recoded": (
        lambda f: f.assign(occupation=f.occupation.str[:3]),
        "unknown_categories",
        ["occupation"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_stopped_by_name_and_passes_once_accepted(gate, fault):
    plant, check, columns = FAULTS[fault]
    broken = plant(gate.later)
    assert stops(gate(broken)) == {(check, column) for column in columns}
    assert not gate(broken, amend_schema(gate.schema, gate.last), gate.last.as_normal()).blocking


@pytest.mark.parametrize("rows", [1, 5, 30, 200, 3000])
def test_random_samples_with_later_dates_and_new_ids_pass(gate, rows):
    for seed in range(3):
        assert not gate(gate.later.sample(rows, random_state=seed)).blocking


def test_ordinary_change_is_only_reported(gate):
    later = gate.later
    changed = later.assign(
        race=later.race.where(every(later, 50), "Martian").str.upper(),
        sex=later.sex.where(every(later, 2), "Female"),
        age=later.age * 1.15,
        extra=1,
        income=later.income.where(every(later, 3000), "unsure"),
    )
    found = gate(changed[changed.columns[::-1]].rename(columns={"age": "AGE"}))
    assert not found.blocking
    expected = {
        ("new_categories", "race"),
        ("drift", "sex"),
        ("new_column", "extra"),
        ("new_class", "income"),
    }
    assert {(finding.check, finding.column) for finding in found.findings} >= expected
    assert gate.last.table.left_out["extra"] == "not in the schema"


def test_an_outlier_and_a_few_blanks_are_not_drift_but_a_shift_is(gate):
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=6000) * (rng.random(6000) < 0.1)
    before = gate.later.assign(rain=np.r_[9831, rain[1:]])
    known = gate.describe(before, Contract(), Config(label="income"))

    def drifted(values):
        found = gate(before.assign(rain=values), infer_schema(known), known)
        return [finding.column for finding in found.findings if finding.check == "drift"]

    assert drifted(np.where(rng.random(6000) < 0.2, np.nan, rain)) == []
    assert drifted(rng.exponential(size=6000)) == ["rain"]


def test_a_shift_in_a_sparse_text_column_is_drift(gate):
    def noted(*pattern):
        return gate.later.assign(note=np.resize([*pattern, *[None] * 40], len(gate.later)))

    known = gate.describe(noted(*"aaaaaaabbb"), Contract(), Config(label="income"))
    found = gate(noted(*"aaabbbbbbb"), infer_schema(known), known)
    assert [finding.column for finding in found.findings if finding.check == "drift"] == ["note"]


def test_one_new_category_is_not_rounded_to_none(gate):
    (finding,) = (
        finding
        for finding in gate(gate.later.assign(race=["Martian", *gate.later.race[1:]])).findings
        if finding.column == "race"
    )
    assert finding.found == "unknown ones in 1 of 6,000 cells"


def test_severities_and_thresholds_can_be_set_by_column(gate):
    later = gate.later
    broken = later.assign(
        age=later.age * 12, fnlwgt=later.fnlwgt * 2, sex=later.sex.where(every(later, 2), "Female")
    )
    columns = {
        "AGE": {"severity": {"changed_unit": "report"}},
        "fnlwgt": {"changed_unit": 3},
        "sex": {"severity": {"drift": "stop"}},
    }
    assert stops(gate(broken, validation={"columns": columns})) == {("drift", "sex")}


def test_nothing_in_a_dropped_column_stops_a_run(gate):
    assert not gate(gate.later.assign(age="twelve", sex="Male"), drop=["age", "SEX"]).blocking


def test_labels_that_end_in_a_full_stop_are_told_as_that_and_can_be_mapped(gate):
    dotted = gate.later.assign(income=gate.later.income + ".")
    (finding,) = gate(dotted).blocking
    assert "full stop" in finding.message
    assert '">50K.": ">50K"' in finding.message
    assert not gate(dotted, replace={"income": {">50K.": ">50K", "<=50K.": "<=50K"}}).blocking
    assert gate.last.table.label.class_names == ["<=50K", ">50K"]


@pytest.mark.parametrize(
    "name, edit, shared",
    [
        ("age", "int_domain { min: 18 }", ""),
        ("workclass", "presence { min_fraction: 1 }", ""),
        (
            "race",
            'domain: "few" distribution_constraints { min_domain_mass: 0.99 }',
            'string_domain { name: "few" value: "White" value: "Black" }',
        ),
        ("sex", "drift_comparator { infinity_norm { threshold: 0.00001 } }", ""),
        ("age", "drift_comparator { jensen_shannon_divergence { threshold: 0.000001 } }", ""),
    ],
)
def test_a_users_constraints_are_honoured(gate, name, edit, shared):
    assert stops(gate(gate.later, gate.edited(name, edit, shared))) == {("schema", name)}


def test_a_domain_matches_whatever_its_case_and_accepting_keeps_other_edits(gate):
    schema = gate.edited(
        "race",
        'domain: "few" distribution_constraints { min_domain_mass: 0.9 }',
        'string_domain { name: "few" value: "WHITE" value: "Black" }',
    )
    assert not gate(gate.later.drop(columns="id").assign(id=1), schema).blocking
    gate(gate.later.drop(columns="age"), schema)
    features = {feature.name: feature for feature in amend_schema(schema, gate.last).feature}
    assert "age" not in features
    assert features["race"].distribution_constraints.min_domain_mass == 0.9


def test_data_without_a_label_is_checked_for_skew(gate):
    serving = gate.later.drop(columns=["income", "id"])
    assert not gate(serving).blocking
    strict = gate.edited("sex", "skew_comparator { infinity_norm { threshold: 0.00001 } }")
    assert stops(gate(serving, strict)) == {("schema", "sex")}
    assert not gate(gate.later, strict).blocking


def test_the_examples_curated_schema_passes_its_data_and_stops_an_impossible_age(gate):
    schema = read_schema(ROOT / "schemas/adult.pbtxt")
    later = gate.later.drop(columns=["day", "id"])
    assert not gate(later, schema).blocking
    assert stops(gate(later.assign(age=later.age.where(every(later, 900), 300)), schema)) == {
        ("schema", "age")
    }


@pytest.mark.parametrize(
    "frame, words",
    [
        (plain().assign(y=1), "one class"),
        (plain(20), "too few rows"),
        (plain().assign(a=1, b=2, c="x"), "constant"),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused(tmp_path, frame, words):
    table, _ = examples(frame, tmp_path, label="y")
    (finding,) = learnable.find_obstacles(table, Config().validation)
    assert words in finding.message
    assert finding.severity == "stop"


@pytest.mark.parametrize(("rows", "sign"), [(60, 1), (2000, -1), (200_000, 1)])
def test_a_row_of_totals_under_a_numeric_label_stops(tmp_path, rows, sign):
    frame = plain(rows).assign(y=sign * np.random.default_rng(0).lognormal(5, 2, rows))
    assert not list(
        learnable.report_odd_labels(examples(frame, tmp_path / "without", label="y")[0], None)
    )
    total = round(frame.y.sum())
    frame.loc[rows, ["c", "y"]] = "Gesamtbetrag", total
    (finding,) = learnable.report_odd_labels(examples(frame, tmp_path / "with", label="y")[0], None)
    assert f"{total} is the sum of its file's other rows" in finding.message
    assert finding.severity == "stop"


def test_an_empty_split_is_refused(tmp_path):
    table, _ = examples(
        plain().assign(c="one"), tmp_path, label="y", split={"by": "group", "column": "c"}
    )
    assert "every split" in next(learnable.find_obstacles(table, Config().validation)).message


def test_likely_typos_are_reported_and_not_merged(tmp_path):
    jobs = (
        ["Supervisor"] * 90
        + ["Supervisr"] * 2
        + ["Grade 1"] * 90
        + ["Grade 2"] * 3
        + ["married"] * 90
        + ["unmarried"] * 5
        + ["inland"] * 90
        + ["island"] * 5
    )
    table, _ = examples(plain(375).assign(c=jobs), tmp_path, label="y")
    (finding,) = learnable.find_typos(table)
    assert finding.examples == ["supervisr beside supervisor"]
    assert table.summaries["c"].values["supervisr"] == 2


def test_a_wide_schema_is_checked_in_every_part_and_its_size_once(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (60, 450))).add_prefix("c")
    table, splits = examples(frame, tmp_path, label="c0", split={"by": "hash"})
    data = Described(table, compute_sample_statistics(pa.record_batch(splits["train"]), table))
    schema = infer_schema(data)
    schema.dataset_constraints.min_examples_count = 1000
    for place in 1, 200, 449:
        schema.feature[place].int_domain.max = 3
    found = compare(data, schema, None, Config().validation)
    assert [finding.column for finding in found] == ["c1", "c200", "c449", None]


def test_a_broken_bound_is_stated_with_cells_that_break_it(gate):
    (finding,) = gate(gate.later, gate.edited("age", "int_domain { max: 60 }")).blocking
    assert (finding.expected, finding.found) == ("at most 60", "values up to 90")
    assert min(map(float, finding.examples)) > 60


def test_gaps_do_not_hide_a_changed_unit_in_the_same_column(gate):
    found = gate(gate.later.assign(age=lambda f: 12 * f.age.where(every(f, 2))))
    assert stops(found) == {("missing_jump", "age"), ("changed_unit", "age")}
