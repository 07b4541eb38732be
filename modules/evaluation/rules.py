"""The rules that a model must pass to be blessed."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..dataset.canonical import shown
from ..dataset.slices import Axis, Key, axes, is_in, slice_name
from ..dataset.table import Label, Table
from ..errors import InputError, did_you_mean, number
from ..model.card import Card
from ..settings.gates import EvaluationSettings
from .metrics import rates
from .paired import Paired
from .permutations import Permutations
from .result import Evaluation, Gap, Rule, Scored
from .sums import Sums

LEAST_GAIN = 0.005
LUCK = 0.01
OF_REGRESSIONS = {
    *("mse", "rmse", "mae", "r2", "interval_coverage"),
    *("poisson_deviance", "pinball_loss", "share_under"),
}
# Of the loss. Two trainings on the same rows go on past them differently, and a whole later
# period shares that difference, so the period's own rows cannot measure it.
NOISE_IN_TIME = 0.25


def finite(bad_rows: int, rows: int) -> Rule:
    found = (
        f"{bad_rows:,} of {rows:,} predictions are NaN or infinite"
        if bad_rows
        else "All predictions are finite"
    )
    return Rule(name="finite", passed=not bad_rows, message=f"{found}.")


def decision(card: Card, metrics: Mapping[str, float]) -> Iterator[Rule]:
    if asked := card.decision:
        cut = number(card.threshold or 0)
        found = f"The threshold for {asked.goal} is {cut}"
        if not asked.met:
            found = (
                f"No threshold surely gives {asked.goal} on the held-out rows. The nearest is {cut}"
            )
        rates = ", and ".join(f"{name} {number(metrics[name])}" for name in ("precision", "recall"))
        yield Rule(
            name="decision", passed=asked.met, message=f"{found}. It has {rates} on these rows."
        )


def beats_constant(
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
    message = _against(loss, constant, "a constant prediction", label)
    if loss < constant * (1 - LEAST_GAIN) and not passed:
        rows = sums["loss"].rows
        message += f", but on {rows:,} test rows the chance that this is luck is {p_value:.0%}"
    elif loss < constant and not passed:
        message += ", which is too small a gain"
    return Rule(name="beats_constant", passed=passed, message=f"{message}.")


def not_worse(paired: Paired, table: Table, version: int, tolerance: float) -> Rule:
    rise, old, noise = paired.rise.mean, paired.second.mean, paired.noise
    if table.time_axis:
        noise = max(noise, NOISE_IN_TIME * old)
    passed, rows = bool(rise <= max(noise, tolerance * old)), f"{paired.rise.rows:,} rows"
    why = f", on the {rows} that both held out"
    if abs(rise) <= noise:
        why = f", which is within noise on the {rows} that both held out"
    elif passed and rise > 0:
        why += ", which evaluation.tolerance allows"
    message = _against(old + rise, old, f"version {version}", table.target)
    return Rule(name="not_worse", passed=passed, message=f"{message}{why}.")


def refit(paired: Paired | None, bad_rows: int, card: Card) -> Rule:
    """Checks the model that has also learned `test`. `paired` compares it with the judged one."""
    learned = f"the rows up to {card.learned_until}" if card.learned_until else "all rows"
    subject = f"After learning {learned}"
    if bad_rows or not paired:
        message = f"{subject}, the model gives NaN or infinity for {bad_rows:,} of them."
        return Rule(name="refit", passed=False, message=message)
    if card.decision and not card.decision.met:
        message = f"{subject}, the model has no threshold that gives {card.decision.goal}."
        return Rule(name="refit", passed=False, message=message)
    before = paired.second.mean
    found = _against(before + paired.rise.mean, before, "the judged model", card.label)
    passed = bool(paired.rise.mean <= max(paired.noise, NOISE_IN_TIME * before))
    return Rule(name="refit", passed=passed, message=f"{subject}: {found}, on the test rows.")


def _against(loss: float, other: float, name: str, label: Label) -> str:
    metric, loss, other = label.loss_title, label.report_loss(loss), label.report_loss(other)
    change = loss / other - 1 if other else float(loss > 0)
    size = f"{abs(change):.0%}" if abs(change) >= 0.095 else f"{abs(change):.1%}"
    return (
        f"{metric} is {number(loss)}: {size} {'worse' if change > 0 else 'better'} than for {name}"
    )


def thresholds(
    evaluation: Evaluation, table: Table, settings: EvaluationSettings
) -> Iterator[Rule]:
    for bound in settings.thresholds:
        if (bound.metric in OF_REGRESSIONS) != (table.target.task == "regression"):
            raise InputError(
                f"evaluation.thresholds: a {table.target.task} model has no {bound.metric}."
            )
        spec = axes(bound.slice, table) if bound.slice else ()
        slices = [item for item in evaluation.slices if is_in(item.key, spec)]
        large = [item for item in slices if not spec or item.rows >= settings.min_slice_rows]
        judged = [item for item in large if bound.metric in item.metrics]
        misses = list(_absent_values(spec, slices, table))
        if not slices or (large and not judged):
            misses.append(f"No test rows define {bound.metric} where its threshold applies.")
        for item in judged:
            value = item.metrics[bound.metric].value
            for limit, sign, side in (bound.min, 1, "under"), (bound.max, -1, "over"):
                if limit is not None and (miss := sign * (limit - value)) > 0:
                    misses.append(
                        f"{bound.metric} is {number(value)} on {slice_name(item.key)}: "
                        f"{number(miss)} {side} {limit:g}."
                    )
        where = f" on {len(judged)} of {len(slices)} slices that are large enough" * bool(spec)
        message = " ".join(misses[:5]) or f"{bound.metric} is within its bounds{where}."
        yield Rule(name="threshold", passed=not misses, message=message)


def _absent_values(spec: tuple[Axis, ...], slices: list[Scored], table: Table) -> Iterator[str]:
    for axis in spec:
        known = {*table.summaries[axis.name].values, *(dict(s.key)[axis.name] for s in slices)}
        for value in (shown(value, axis.kind) for value in axis.chosen or ()):
            if value not in known:
                yield f'No test row has "{value}" in "{axis.name}".{did_you_mean(value, known)}'


def gaps(
    sliced: Mapping[Key, Sums], protected: list[str], label: Label, min_rows: int
) -> Iterator[Gap]:
    for column in protected:
        by_rate: dict[str, dict[str, float]] = {}
        for key, sums in sorted(sliced.items()):
            if len(key) == 1 and key[0][0] == column and sums["loss"].rows >= min_rows:
                for rate, value in rates(sums, label).items():
                    by_rate.setdefault(rate, {})[key[0][1]] = value
        for rate, groups in by_rate.items():
            yield Gap(column=column, rate=rate, gap=np.ptp(list(groups.values())), groups=groups)


def fairness(
    found: list[Gap], protected: list[str], settings: EvaluationSettings, label: Label
) -> Iterator[Rule]:
    for rate, limit in settings.max_gaps.items():
        if rate.endswith("_rate") and label.task != "binary":
            raise InputError(f"evaluation.max_gaps: only a binary model has a {rate}.")
        measured = {item.column: item for item in found if item.rate == rate}
        for column in protected:
            if not (item := measured.get(column)):
                message = f'No group of "{column}" has the test rows to measure its {rate}.'
                yield Rule(name="fairness", passed=False, message=message)
                continue
            over = f"{number(item.gap - limit)} over" if item.gap > limit else "within"
            message = (
                f'The gap in {rate} by "{item.column}" is {number(item.gap)}: {over} {limit:g}.'
            )
            yield Rule(name="fairness", passed=item.gap <= limit, message=message)
