"""TFDV's validation: the schema's own constraints, drift and skew."""

import copy
from collections.abc import Callable, Collection, Iterator

from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

from ..dataset.roles import could_be_times
from ..dataset.spelling import fold
from ..settings.gates import ValidationSettings
from ..support.internals import load_tfdv_validator
from .column_checks import list_examples
from .constraints import describe_anomaly
from .described import Described, Statistics
from .findings import Finding, resolve_check_settings
from .history import Usual
from .measures import allow_for_chance, measure_excess_distance

Anomaly = anomalies_pb2.AnomalyInfo
COMPARATORS = (Anomaly.COMPARATOR_L_INFTY_HIGH, Anomaly.COMPARATOR_JENSEN_SHANNON_DIVERGENCE_HIGH)
COLUMNS_AT_ONCE = 200
NUMBERS = {
    schema_pb2.INT: statistics_pb2.FeatureNameStatistics.INT,
    schema_pb2.FLOAT: statistics_pb2.FeatureNameStatistics.FLOAT,
}


def make_comparable(
    schema: schema_pb2.Schema, data: Described, names: Collection[str]
) -> tuple[schema_pb2.Schema, Statistics]:
    """Copies the schema and statistics for `names`, with domains folded and 3 equal to 3.0."""
    result = schema_pb2.Schema()
    result.CopyFrom(schema)
    result.ClearField("feature")
    wanted = set(names)
    result.feature.extend(feature for feature in schema.feature if feature.name in wanted)
    inline = [f.string_domain for f in result.feature if f.HasField("string_domain")]
    for domain in [*result.string_domain, *inline]:
        domain.value[:] = dict.fromkeys(fold(list(domain.value)).to_pylist())
    types = {feature.name: feature.type for feature in result.feature}
    whole = data.statistics.datasets[0]
    statistics = Statistics()
    dataset = statistics.datasets.add(num_examples=whole.num_examples)
    dataset.features.extend(item for item in whole.features if item.path.step[0] in types)
    for item in dataset.features:
        if item.type in NUMBERS.values():
            item.type = NUMBERS.get(types[item.path.step[0]], item.type)
    return result, statistics


def list_domains(schema: schema_pb2.Schema) -> dict[str, set[str]]:
    """The folded values of each feature that has a string domain, its own or a shared one."""
    shared = {domain.name: domain for domain in schema.string_domain}
    listed = {f.name: shared.get(f.domain, f.string_domain).value for f in schema.feature}
    return {n: set(fold(list(v)).to_pylist()) for n, v in listed.items() if v}


def find_schema_faults(
    schema: schema_pb2.Schema,
    data: Described,
    reference: Described | None,
    names: Collection[str],
    environment: str,
    settings: ValidationSettings,
    usual: Callable[[str], Usual],
) -> Iterator[Finding]:
    """Yields what TFDV finds against the schema and the reference.

    A comparator that a user wrote blocks. The default ones only report.
    """
    strict, statistics = make_comparable(schema, data, names)
    previous, defaulted = None, set()
    if reference:
        alike = {
            name for name in names if reference.table.kinds.get(name) == data.table.kinds[name]
        }
        previous = make_comparable(schema, reference, alike)[1]
        for feature in strict.feature:
            if environment == "SERVING":
                feature.drift_comparator.CopyFrom(feature.skew_comparator)
            if feature.name not in alike:
                feature.ClearField("drift_comparator")
            elif not feature.drift_comparator.ByteSize():
                defaulted.add(feature.name)
                _compare_by_default(feature, data, reference, settings)
    named = environment if environment in schema.default_environment else ""
    found = _validate(statistics, strict, named, previous)
    distances = {item.path.step[0]: item.drift_measurements for item in found.drift_skew_info}
    features, known = {feature.name: feature for feature in strict.feature}, list_domains(strict)
    for info in sorted(found.anomaly_info.values(), key=lambda info: list(info.path.step)):
        name = info.path.step[0]
        for reason in info.reason:
            if reason.type == Anomaly.SCHEMA_NEW_COLUMN:  # It is only out of this environment.
                continue
            finding = describe_anomaly(reason, features[name], data.table, known.get(name, ()))
            if reason.type in COMPARATORS and reference and name in defaulted:
                # One outlier can move TFDV's equal-width bins, so ranks must have moved as well.
                moved = measure_excess_distance(
                    reference.table.summaries[name], data.table.summaries[name]
                )
                if moved <= 0 or moved <= 1.25 * usual(name).distance or usual(name).unknown > 0.5:
                    continue
                measured = distances[name][0]
                kind = "L-infinity" if reason.type == COMPARATORS[0] else "Jensen-Shannon"
                finding.check = "drift"
                finding.examples = list_examples(data.table.summaries[name], data.table.kinds[name])
                finding.expected = (
                    f"a {kind} distance from the training data under {measured.threshold:.2f}"
                )
                finding.found = f"{measured.value:.2f}"
                finding.next_step = "Check that the change is real."
            yield finding
    for reason in found.dataset_anomaly_info.reason:
        text = f"this: {reason.description.strip(' .')}"
        yield Finding(check="schema", column=None, expected="what the schema allows", found=text)


def _validate(
    statistics: Statistics, schema: schema_pb2.Schema, environment: str, previous: Statistics | None
) -> anomalies_pb2.Anomalies:
    """Runs TFDV's validation in parts, as its time grows with the square of the columns."""

    def part_of(given: Statistics | None, names: set[str]) -> bytes:
        if given is None:
            return b""
        whole = given.datasets[0]
        own = [item for item in whole.features if item.path.step[0] in names]
        return type(whole)(num_examples=whole.num_examples, features=own).SerializeToString()

    found, part = anomalies_pb2.Anomalies(), copy.deepcopy(schema)
    for start in range(0, len(schema.feature) or 1, COLUMNS_AT_ONCE):
        features = schema.feature[start : start + COLUMNS_AT_ONCE]
        names, used = {item.name for item in features}, {item.domain for item in features}
        del part.feature[:], part.string_domain[:]
        part.feature.extend(features)
        part.string_domain.extend(item for item in schema.string_domain if item.name in used)
        now, before = part_of(statistics, names), part_of(previous, names)
        found.MergeFromString(
            load_tfdv_validator().ValidateFeatureStatistics(
                now, part.SerializeToString(), environment, before, b"", b"", b"", b"", False
            )
        )
        part.ClearField("dataset_constraints")
    return found


def _compare_by_default(
    feature: schema_pb2.Feature, data: Described, reference: Described, settings: ValidationSettings
) -> None:
    name = feature.name
    old, new = reference.table.summaries[name], data.table.summaries[name]
    threshold = resolve_check_settings(name, settings).drift + allow_for_chance(
        old.present, new.present
    )
    feature.ClearField("drift_comparator")
    if name in reference.table.left_out or not (old.present and new.present):
        return
    dated = (
        data.table.kinds[name] == "datetime" or old.percentiles and could_be_times(old.percentiles)
    )
    if dated and new.percentiles[50] >= old.percentiles[0]:  # Time passes.
        return
    if feature.type == schema_pb2.BYTES:
        feature.drift_comparator.infinity_norm.threshold = threshold
    else:
        feature.drift_comparator.jensen_shannon_divergence.threshold = threshold


def as_anomalies(findings: list[Finding], schema: schema_pb2.Schema) -> anomalies_pb2.Anomalies:
    """The findings in TFDV's format, for `tfdv.display_anomalies` and other tools."""
    result = anomalies_pb2.Anomalies(baseline=schema, anomaly_name_format="SERIALIZED_PATH")
    for finding in findings:
        column, title = finding.column, finding.check.replace("_", " ").capitalize()
        info = result.anomaly_info[column] if column else result.dataset_anomaly_info
        info.reason.add(short_description=title, description=finding.message)
        info.path.step[:] = [column] if column else []
        info.severity = max(
            info.severity, Anomaly.ERROR if finding.severity == "stop" else Anomaly.WARNING
        )
        info.short_description = ", ".join(reason.short_description for reason in info.reason)
        info.description = " ".join(reason.description for reason in info.reason)
    return result
