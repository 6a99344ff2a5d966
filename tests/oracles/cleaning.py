"""A reference for `OutlierFilter`: its rules in plain Python, with lists and no fast path."""

import math

import numpy as np

import streamts as st
from streamts.durations import DAY
from tests.oracles import register_oracle


class ReferenceFilter:
    def __init__(self):
        self.accepted, self.changes, self.outliers = [], [], []
        self.scale, self.relative_scale, self.multiplier = 0.0, 0.0, 2.5
        self.origin = math.nan  # the level before a jump with repeats, until the next change

    def accept_value(self, time, value):
        is_accepted = not self.accepted or self.classify_value(time, value)
        if is_accepted:
            self.accepted.append((time, value))
            self.outliers = []
        return is_accepted

    def compute_thresholds(self, time):
        (last_time, level), count = self.accepted[-1], len(self.changes)
        if count == 0:
            has_level = len(self.accepted) > 1 and level != 0
            return math.inf, 3 * self.relative_scale if has_level else math.inf
        allowance = abs(level) / 2 * min((time - last_time) / DAY, 1)
        return (
            self.scale * (self.multiplier + 1000 / count**2 + 80 / count**0.5) + allowance,
            self.relative_scale * (3 + 1000 / count**2),
        )

    def classify_value(self, time, value):
        level = self.accepted[-1][1]
        if value == level:
            return True
        change = abs(value - level)
        relative_change = change / max(abs(value), abs(level))
        threshold, relative_threshold = self.compute_thresholds(time)
        is_disproportionate = change > self.scale and relative_change > max(relative_threshold, 0.9)
        if change <= threshold and not is_disproportionate:
            self.record_change(change, relative_change)
            return True
        if abs(value - self.origin) <= threshold:
            self.origin, self.multiplier = math.nan, max(self.multiplier / 1.5, 2.5)
            return True
        self.outliers.append(value)
        steps = np.abs(np.diff([level, *self.outliers]))
        is_long_enough = len(steps) >= (3 if steps.all() else 5)
        if len(steps) == 8 or (is_long_enough and steps[-1] <= 3 * abs(self.outliers[-2] - level)):
            self.origin = level if self.changes and not steps.all() else math.nan
            self.scale = max(1.2 * self.scale, steps.min())
            self.multiplier = min(1.5 * self.multiplier, 16)
            return True
        if change < 30 * threshold:
            self.scale *= 1.05
            self.relative_scale += 0.02
        return False

    def record_change(self, change, relative_change):
        self.changes.append(change)
        self.origin = math.nan
        count = len(self.changes)
        if count in (4, 8, 16, 32):
            self.scale = max(self.changes[count // 2 if count > 4 else 0 :])
        else:
            limit = change if count < 32 else 1.2 * self.scale
            self.scale = max(0.998 * self.scale, min(change, limit))
        self.relative_scale = max(0.99 * self.relative_scale, relative_change)
        self.multiplier = max(0.99995 * self.multiplier, 2.5)


def filter_outliers(times, values):
    reference = ReferenceFilter()
    fired = np.array(
        [
            not math.isnan(value) and not reference.accept_value(time, value)
            for time, value in zip(times, values, strict=True)
        ]
    )
    return {"value": np.where(fired, np.nan, values), "fired": fired, "rejected": fired.cumsum()}


@register_oracle(st.OutlierFilter)
def compute_outlier_filter(op, x):
    return filter_outliers(np.arange(len(x)) * (op.every or 0), x)
