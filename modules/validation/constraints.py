"""Words a broken constraint of the schema: the bound, and cells that break it."""

from collections.abc import Collection

from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from ..dataset.canonical import format_value
from ..dataset.table import Table
from .findings import ACCEPT, Finding

Anomaly = anomalies_pb2.AnomalyInfo
TOO_LOW = (Anomaly.INT_TYPE_SMALL_INT, Anomaly.FLOAT_TYPE_SMALL_FLOAT)
TOO_HIGH = (Anomaly.INT_TYPE_BIG_INT, Anomaly.FLOAT_TYPE_BIG_FLOAT)


def describe_anomaly(
    reason: anomalies_pb2.AnomalyInfo.Reason,
    feature: schema_pb2.Feature,
    table: Table,
    domain: Collection[str],
) -> Finding:
    """Turns one of TFDV's anomalies into a finding.

    `domain` has the folded values that the feature allows, if it lists any.
    """
    summary, kind = table.summaries[feature.name], table.kinds[feature.name]
    finding = Finding(
        check="schema",
        column=feature.name,
        expected="what the schema allows",
        found=f"this: {reason.description.strip(' .')}",
        next_step=f"Mend the data, or edit the schema. {ACCEPT}",
    )
    bounds = feature.int_domain if feature.HasField("int_domain") else feature.float_domain
    if reason.type in TOO_LOW + TOO_HIGH:
        sign, bound = (1, bounds.max) if reason.type in TOO_HIGH else (-1, bounds.min)
        beyond = [value for value in summary.percentiles[::-sign] if sign * (value - bound) > 0]
        written = (
            format_value(bound, kind) if bound % 1 == 0 else f"{bound:.7g}"
        )  # It is a float32.
        finding.expected = f"at {'most' if sign > 0 else 'least'} {written}"
        if beyond:
            finding.examples = [format_value(value, kind) for value in dict.fromkeys(beyond)][:5]
            finding.found = f"values {'up' if sign > 0 else 'down'} to {finding.examples[0]}"
    elif reason.type == Anomaly.ENUM_TYPE_UNEXPECTED_STRING_VALUES:
        limits = feature.distribution_constraints
        share = limits.min_domain_mass if limits.HasField("min_domain_mass") else 1
        finding.expected = f"one of the {len(domain):,} listed values in {share:.0%} of the cells"
        finding.examples = [value for value in summary.values if value not in domain][:5]
        finding.found = "others"
    elif reason.type == Anomaly.FEATURE_TYPE_LOW_FRACTION_PRESENT:
        finding.expected = (
            f"a value in at least {100 * feature.presence.min_fraction:g}% of the rows"
        )
    elif reason.type == Anomaly.FEATURE_TYPE_LOW_NUMBER_PRESENT:
        finding.expected = f"a value in at least {feature.presence.min_count:,} rows"
    return finding
