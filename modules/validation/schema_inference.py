"""Infers a schema from statistics, and amends one to accept new data."""

from tensorflow_metadata.proto.v0 import schema_pb2

from ..dataset.roles import DROPPED, ID_LIKE, find_reason_to_leave_out, is_prose
from .described import Described
from .schema_file import annotate, as_column, list_active_features
from .tfdv_checks import make_comparable

TRAINING, SERVING = "TRAINING", "SERVING"


def infer_schema(data: Described) -> schema_pb2.Schema:
    """A schema that binds only names and types. Whatever a user tightens is then enforced."""
    import tensorflow_data_validation as tfdv  # It imports Beam, which checks can do without.

    table = data.table
    inferred = tfdv.infer_schema(data.statistics, infer_feature_shape=False)
    domains = {domain.name: domain for domain in inferred.string_domain}
    schema = schema_pb2.Schema(default_environment=[TRAINING, SERVING])
    for column in table.columns:
        name, summary = column.name, table.summaries[column.name]
        if table.left_out.get(name) == DROPPED:
            continue
        number = schema_pb2.INT if column.integer and column.kind == "number" else schema_pb2.FLOAT
        feature = schema.feature.add(
            name=name, type=schema_pb2.BYTES if column.kind == "text" else number
        )
        annotate(feature, column)
        is_label = table.label and name == table.label.name
        reason = None if is_label else find_reason_to_leave_out(column, summary)
        reason = ID_LIKE if table.left_out.get(name) == ID_LIKE else reason
        if is_label or (reason and name not in table.kept_ids):
            feature.not_in_environment.append(SERVING)
        if name in domains and reason != ID_LIKE and not is_prose(summary):
            schema.string_domain.append(domains[name])
            feature.domain = name
            feature.distribution_constraints.min_domain_mass = 0
    return schema


def amend_schema(schema: schema_pb2.Schema, data: Described) -> schema_pb2.Schema:
    """The schema, changed just enough for the data to pass. Users' edits stay where they hold."""
    import tensorflow_data_validation as tfdv

    fresh = infer_schema(data)
    features = {feature.name: feature for feature in fresh.feature}
    result = schema_pb2.Schema()
    result.CopyFrom(schema)
    for feature in list_active_features(result):
        new = features.get(feature.name)
        if new is not None and as_column(new).kind == as_column(feature).kind:
            if new.annotation.tag and not feature.annotation.tag:
                feature.annotation.CopyFrom(new.annotation)
        elif data.table.left_out.get(feature.name) != DROPPED:
            result.feature.remove(feature)
    kept = {feature.name for feature in result.feature}
    result.feature.extend(feature for name, feature in features.items() if name not in kept)

    used = {feature.domain for feature in result.feature}
    domains = {domain.name: domain for domain in [*fresh.string_domain, *result.string_domain]}
    ordered = [domain for name, domain in domains.items() if name in used]
    result.ClearField("string_domain")
    result.string_domain.extend(ordered)
    # Domains are widened as if they were strict, and then get their tolerance back.
    strict, statistics = make_comparable(result, data, set(features))
    masses = {}
    for feature in strict.feature:
        if feature.HasField("distribution_constraints"):
            masses[feature.name] = feature.distribution_constraints.min_domain_mass
            feature.ClearField("distribution_constraints")
    relaxed = tfdv.update_schema(strict, statistics, max_string_domain_size=1000)
    changed = {feature.name: feature for feature in relaxed.feature}
    for feature in result.feature:
        feature.CopyFrom(changed.get(feature.name, feature))
        if feature.name in masses and feature.WhichOneof("domain_info"):
            feature.distribution_constraints.min_domain_mass = masses[feature.name]
    result.ClearField("string_domain")
    result.string_domain.extend(relaxed.string_domain)
    return result
