"""The rules that a model must pass to be blessed."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..dataset.canonical import format_value
from ..dataset.slices import Axis, Key, is_in, name_slice, resolve_axes
from ..dataset.table import Label, Table
from ..errors import InputError, format_number, suggest_name
from ..model.card import USUAL_LEVEL, Card
from ..settings.gates import EvaluationSettings
from .metrics import compute_rates
from .paired import Paired
from .permutations import Permutations
from .result import Evaluation, Gap, Rule, Scored
from .sums import Sums

LEAST_GAIN = 0.005
LUCK = 0.01
COVERAGE_SLACK = 0.04
NO_SETTING = "No setting turns this rule off."
OF_REGRESSIONS = {
    *("mse", "rmse", "mae", "r2", "interval_coverage"),
    *("poisson_deviance", "pinball_loss", "share_under"),
}
# Of the loss. Two trainings on the same rows go on past them differently, and a whole later
# period shares that difference, so the period's own rows cannot measure it.
NOISE_IN_TIME = 0.25


def check_finite(bad_rows: int, rows: int) -> Rule:
    if not bad_rows:
        return Rule(name="finite", passed=True, message="All predictions are finite.")
    return Rule(
        name="finite",
        passed=False,
        message=f"{bad_rows:,} of {rows:,} predictions are NaN or infinite.",
        advice=f"{NO_SETTING} Lower training.learning_rate, or look at your own model code.",
    )


def check_decision(card: Card, metrics: Mapping[str, float]) -> Iterator[Rule]:
    if not (asked := card.decision):
        return
    cut = format_number(card.threshold or 0)
    found = f"The threshold for {asked.goal} is {cut}"
    if not asked.met:
        found = f"No threshold surely gives {asked.goal} on the held-out rows. The nearest is {cut}"
    rates = ", and ".join(
        f"{name} {format_number(metrics[name])}" if name in metrics else f"no {name}"
        for name in ("precision", "recall")
    )
    message = f"{found}. It has {rates} on these rows."
    short = [name for name, least in asked.least.items() if metrics.get(name, 0) < least]
    if asked.met and short:
        message += f" That {short[0]} is under the goal, which was met on the held-out rows."
    rule = Rule(name="decision", passed=asked.met, message=message, doubtful=bool(short))
    advice = "Lower the goal under `decision`, or raise split.eval so that a cut can be sure."
    yield _advise(rule, advice, {"decision": None})


def check_coverage(overall: Scored) -> Iterator[Rule]:
    """Remarks on intervals that hold clearly fewer labels than they promise."""
    found = overall.metrics.get("interval_coverage")
    if found and found.value < USUAL_LEVEL - COVERAGE_SLACK:
        cause = "They are too narrow for these rows."
        if found.high >= USUAL_LEVEL:
            cause = f"With {overall.rows:,} rows, that may be chance."
        message = f"The {USUAL_LEVEL:.0%} intervals hold only {found.value:.0%} of the labels."
        yield Rule(name="coverage", passed=True, doubtful=True, message=f"{message} {cause}")


def _advise(rule: Rule, advice: str, waiver: dict[str, Any] | None = None) -> Rule:
    """Adds the way on to a rule, if it has failed."""
    if rule.passed:
        return rule
    return rule.model_copy(update={"advice": advice, "waiver": waiver or {}})


def check_against_constant(
    sums: Sums, label: Label, permuted: Permutations, forecast: Paired | None
) -> Rule:
    """Compares with the best constant for these very rows, and with shuffled labels.

    Under a time split, nobody could have known that constant. There it is enough to be clearly
    better than the constant that was known, with which `forecast` compares the model.
    """
    loss, p_value = sums["loss"].mean, permuted.p_value
    if label.task == "regression":  # Sums give the variance, but a quantile needs the sample.
        is_squared = label.loss.name == "squared" or not loss
        constant = sums["label"].variance if is_squared else loss * permuted.constant_ratio
    else:
        shares = sums["actual"][sums["actual"] > 0] / sums["actual"].sum()
        constant = abs(shares @ np.log(shares))
    passed = bool(loss < constant * (1 - LEAST_GAIN) and p_value <= LUCK)
    if forecast and not passed:
        known = forecast.second.mean
        if -forecast.rise.mean > max(forecast.noise, LEAST_GAIN * known):
            constant, passed = known, True
    message = _compare_losses(loss, constant, "a constant prediction", label)
    if loss < constant * (1 - LEAST_GAIN) and not passed:
        rows = sums["loss"].rows
        message += f", but on {rows:,} test rows the chance that this is luck is {p_value:.0%}"
    elif loss < constant and not passed:
        message += ", which is too small a gain"
    advice = (
        f"{NO_SETTING} Check that the label is joined to the right rows, and that no useful "
        "column is left out. On few rows, raise split.test."
    )
    return _advise(Rule(name="beats_constant", passed=passed, message=f"{message}."), advice)


def check_not_worse(paired: Paired, table: Table, version: int, tolerance: float) -> Rule:
    rise, old, noise = paired.rise.mean, paired.second.mean, paired.noise
    if table.time_axis:
        noise = max(noise, NOISE_IN_TIME * old)
    passed, rows = bool(rise <= max(noise, tolerance * old)), f"{paired.rise.rows:,} rows"
    why = f", on the {rows} that both held out"
    if abs(rise) <= noise:
        why = f", which is within noise on the {rows} that both held out"
    elif passed and rise > 0:
        why += ", which evaluation.tolerance allows"
    message = _compare_losses(old + rise, old, f"version {version}", table.target)
    rule = Rule(name="not_worse", passed=passed, message=f"{message}{why}.")
    needed = math.floor(100 * rise / max(old, 1e-12) + 1) / 100
    advice = (
        f"evaluation.tolerance is {tolerance:g}, and this model needs {needed:g}. Look first at "
        f"what has changed in the data or the settings since version {version}."
    )
    return _advise(rule, advice, {"evaluation.tolerance": needed})


def check_refit(paired: Paired | None, bad_rows: int, card: Card) -> Rule:
    """Checks the model that has also learned `test`. `paired` compares it with the judged one."""
    learned = f"the rows up to {card.learned_until}" if card.learned_until else "all rows"
    subject = f"After learning {learned}"
    advice = f"{NO_SETTING} Lower training.learning_rate, or try another `seed`."
    if bad_rows or not paired:
        message = f"{subject}, the model gives NaN or infinity for {bad_rows:,} of them."
        return _advise(Rule(name="refit", passed=False, message=message), advice)
    if card.decision and not card.decision.met:
        message = f"{subject}, the model has no threshold that gives {card.decision.goal}."
        rule = Rule(name="refit", passed=False, message=message)
        return _advise(rule, "Lower the goal under `decision`.", {"decision": None})
    before = paired.second.mean
    found = _compare_losses(before + paired.rise.mean, before, "the judged model", card.label)
    passed = bool(paired.rise.mean <= max(paired.noise, NOISE_IN_TIME * before))
    rule = Rule(name="refit", passed=passed, message=f"{subject}: {found}, on the test rows.")
    return _advise(rule, advice)


def _compare_losses(loss: float, other: float, name: str, label: Label) -> str:
    metric, loss, other = label.loss_title, label.report_loss(loss), label.report_loss(other)
    change = loss / other - 1 if other else float(loss > 0)
    size = f"{abs(change):.0%}" if abs(change) >= 0.095 else f"{abs(change):.1%}"
    direction = "worse" if change > 0 else "better"
    return f"{metric} is {format_number(loss)}: {size} {direction} than for {name}"


def check_thresholds(
    evaluation: Evaluation, table: Table, settings: EvaluationSettings
) -> list[Rule]:
    found = list(_check_bounds(evaluation, table, settings))
    pairs = zip(settings.thresholds, found, strict=True)
    kept = [bound.model_dump(exclude_none=True) for bound, rule in pairs if rule.passed]
    advice = "That bound is set under evaluation.thresholds."
    return [_advise(rule, advice, {"evaluation.thresholds": kept}) for rule in found]


def _check_bounds(
    evaluation: Evaluation, table: Table, settings: EvaluationSettings
) -> Iterator[Rule]:
    for bound in settings.thresholds:
        if (bound.metric in OF_REGRESSIONS) != (table.target.task == "regression"):
            raise InputError(
                f"evaluation.thresholds: a {table.target.task} model has no {bound.metric}."
            )
        spec = resolve_axes(bound.slice, table) if bound.slice else ()
        slices = [item for item in evaluation.slices if is_in(item.key, spec)]
        large = [item for item in slices if not spec or item.rows >= settings.min_slice_rows]
        judged = [item for item in large if bound.metric in item.metrics]
        misses = list(_list_absent_values(spec, slices, table))
        if not slices or (large and not judged):
            misses.append(f"No test rows define {bound.metric} where its threshold applies.")
        for item in judged:
            value = item.metrics[bound.metric].value
            for limit, sign, side in (bound.min, 1, "under"), (bound.max, -1, "over"):
                if limit is not None and (miss := sign * (limit - value)) > 0:
                    misses.append(
                        f"{bound.metric} is {format_number(value)} on {name_slice(item.key)}: "
                        f"{format_number(miss)} {side} {limit:g}."
                    )
        where = f" on {len(judged)} of {len(slices)} slices that are large enough" if spec else ""
        message = " ".join(misses[:5]) or f"{bound.metric} is within its bounds{where}."
        yield Rule(name="threshold", passed=not misses, message=message)


def _list_absent_values(
    spec: tuple[Axis, ...], slices: list[Scored], table: Table
) -> Iterator[str]:
    for axis in spec:
        known = {*table.summaries[axis.name].values, *(dict(s.key)[axis.name] for s in slices)}
        for value in (format_value(value, axis.kind) for value in axis.chosen or ()):
            if value not in known:
                yield f'No test row has "{value}" in "{axis.name}".{suggest_name(value, known)}'


def measure_gaps(
    sliced: Mapping[Key, Sums], protected: list[str], label: Label, min_rows: int
) -> Iterator[Gap]:
    for column in protected:
        by_rate: dict[str, dict[str, float]] = {}
        for key, sums in sorted(sliced.items()):
            if len(key) == 1 and key[0][0] == column and sums["loss"].rows >= min_rows:
                for rate, value in compute_rates(sums, label).items():
                    by_rate.setdefault(rate, {})[key[0][1]] = value
        for rate, groups in by_rate.items():
            yield Gap(column=column, rate=rate, gap=np.ptp(list(groups.values())), groups=groups)


def check_fairness(
    found: list[Gap], protected: list[str], settings: EvaluationSettings, label: Label
) -> list[Rule]:
    by_rate = {}
    for rate, limit in settings.max_gaps.items():
        if rate.endswith("_rate") and label.task != "binary":
            raise InputError(f"evaluation.max_gaps: only a binary model has a {rate}.")
        measured = {item.column: item for item in found if item.rate == rate}
        by_rate[rate] = [_check_gap(measured.get(name), name, rate, limit) for name in protected]
    kept = {r: settings.max_gaps[r] for r, own in by_rate.items() if all(x.passed for x in own)}
    advice = "That limit is evaluation.max_gaps.{}, for groups of evaluation.min_slice_rows."
    return [
        _advise(rule, advice.format(rate), {"evaluation.max_gaps": kept})
        for rate, own in by_rate.items()
        for rule in own
    ]


def _check_gap(gap: Gap | None, column: str, rate: str, limit: float) -> Rule:
    if gap is None:
        message = f'No group of "{column}" has the test rows to measure its {rate}.'
        return Rule(name="fairness", passed=False, message=message)
    over = f"{format_number(gap.gap - limit)} over" if gap.gap > limit else "within"
    message = f'The gap in {rate} by "{column}" is {format_number(gap.gap)}: {over} {limit:g}.'
    return Rule(name="fairness", passed=gap.gap <= limit, message=message)
