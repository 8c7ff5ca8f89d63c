"""Charts that compare: a sweep's scaling curves, and the change from a baseline."""

import math
from typing import NamedTuple

from hwmon.analysis.baseline import Comparison, in_reading_order
from hwmon.analysis.figures import WALL
from hwmon.analysis.scaling import Curve, Series
from hwmon.report.html.tables import datum_of
from hwmon.report.view.comparison import verdict_of
from hwmon.report.view.page import OVERHEAD_MARK
from hwmon.report.view.series import speed_up_cell

_MOST_CURVES = 6  # as many as there are colours
_LONGEST_TICK = 20
_SPEEDS = {"higher": "slower", "lower": "faster"}


class CurvePoint(NamedTuple):
    """`x` and `y` are fractions of the chart's width and height, from its bottom left."""

    x: float
    y: float
    text: str
    title: str


class ScalingChart(NamedTuple):
    """`ideal` is the line of perfect scaling, where the labels count workers."""

    curves: list[tuple[str, list[CurvePoint]]]
    ideal: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    variable: str
    left_out: int


class ChangeBar(NamedTuple):
    """`length` runs from -1 to 1, and `noise` is on the same scale."""

    region: str | None
    event: str
    text: str
    role: str
    length: float
    noise: float


def scaling_chart(series: Series) -> ScalingChart | None:
    """The axes are logarithmic, so that 1, 2, 4, 8 are evenly spaced and the ideal is straight."""
    curves = [curve for curve in series.curves if sum(bool(step.speed_up) for step in curve.steps) > 1]
    if not curves:
        return None
    curves.sort(key=lambda curve: -(curve.steps[0].wall_ns.value or 0))
    shown, values = curves[:_MOST_CURVES], series.values
    ratios = [value / values[0] for value in values]
    spaced = [math.log(ratio) for ratio in ratios] if len(set(ratios)) > 1 else range(len(series.results))
    xs = [place / spaced[-1] for place in spaced]
    ideal = ratios if series.adds_workers else []
    speed_ups = [step.speed_up for curve in shown for step in curve.steps if step.speed_up]
    low = math.floor(math.log2(min(speed_ups)))
    high = max(math.ceil(math.log2(max(*speed_ups, *ideal))), low + 1)

    def y(speed_up: float) -> float:
        return (math.log2(speed_up) - low) / (high - low)

    def points(curve: Curve) -> list[CurvePoint]:
        found = []
        for x, step in zip(xs, curve.steps, strict=True):
            if step.speed_up:
                text = datum_of(speed_up_cell(step)).text + ("" if step.is_slower else "x")
                found.append(CurvePoint(x, y(step.speed_up), text, f"{_name(curve)}, {step.label}: {text}"))
        return found

    labels = [(result.label or "").rpartition("=") for result in series.results]
    is_sweep = len({name for name, _, _ in labels}) == 1
    ticks = [label[2] if is_sweep else "".join(label) for label in labels]
    return ScalingChart(
        curves=[(_name(curve), points(curve)) for curve in shown],
        ideal=[(x, y(ratio)) for x, ratio in zip(xs, ideal, strict=False)],
        x_ticks=list(zip(xs, map(_shortened, ticks), strict=True)),
        y_ticks=[
            (y(2.0**power), f"{2**power}" if power >= 0 else f"1/{2**-power}")
            for power in range(low, high + 1)
        ],
        variable=labels[0][0] if is_sweep else "",
        left_out=len(curves) - len(shown),
    )


def _shortened(label: str) -> str:
    """Its end is kept, since that tells the names of files apart."""
    return label if len(label) <= _LONGEST_TICK else f"…{label[1 - _LONGEST_TICK :]}"


def _name(curve: Curve) -> str:
    is_ours = any(step.is_mostly_overhead for step in curve.steps)
    return (f"{OVERHEAD_MARK} " if is_ours else "") + (curve.name or "whole run")


def change_bars(comparison: Comparison) -> list[ChangeBar]:
    """One for each region, of the change that leads it."""
    leads = [changes[0] for changes in in_reading_order(comparison) if changes[0].percent is not None]
    noises = [100 * abs((change.noise or 0) / (change.before or 1)) for change in leads]
    scale = max([*(abs(change.percent or 0) for change in leads), *noises, 10])
    bars, counts = [], set(comparison.changes)
    for change, noise in zip(leads, noises, strict=True):
        verdict, percent = verdict_of(change, change in counts), change.percent or 0
        text = f"{percent:+.1f}%, {verdict.text}"
        if change.event == WALL and change.verdict in _SPEEDS:
            text = text.replace(change.verdict, _SPEEDS[change.verdict])
        bars.append(
            ChangeBar(change.region, change.event, text, verdict.role, percent / scale, noise / scale)
        )
    return bars
