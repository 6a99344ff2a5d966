"""A reference for `CorrelationDrift` and `VolatilityDrift`, which keeps every block in lists."""

import itertools
import math
from collections import defaultdict

import numpy as np

import streamts as st
from streamts.durations import DAY, SECOND
from streamts.operators.leadlag.drift import convert_false_alarm_interval
from tests.oracles import register_oracle


def generate_levels(every, x, y=None):
    """Yield the last row and the level of each block."""
    returns, start = np.array([x] if y is None else [x, y]), 0
    for row in np.flatnonzero(np.isfinite(returns).all(axis=0)):
        block = returns[:, start : row + 1]
        is_long_enough = not every or block.shape[1] * every >= 60 * SECOND
        block = block[:, np.isfinite(block).all(axis=0)]
        if is_long_enough and block.all(axis=0).sum() >= 16:
            if y is None:
                yield row, np.log(np.mean(block**2)) / 2
            else:
                yield row, np.arcsin(block[0] @ block[1] / np.linalg.norm(block, axis=1).prod())
            start = row + 1


def compute_running_mean(values, memory, discount_index=None):
    """Return the mean, in which the values before `discount_index` have a fifth of the weight."""
    mean = count = 0.0
    for i, value in enumerate(values):
        count = (max(count / 5, 16) if i == discount_index else count) + 1
        mean += (value - mean) / min(count, memory)
    return mean


def compute_moments(levels, residuals, profile_start):
    smoothed = list(itertools.accumulate(residuals, lambda a, b: a + (b - a) / 8, initial=0))[1:]
    variances = (
        compute_running_mean(np.square(values), 4096, profile_start)
        for values in (residuals, smoothed)
    )
    return compute_running_mean(levels, 64), *variances


def find_usual_range(levels_by_slot, slot, slot_count):
    means, day_count = [], 0
    for neighbor in (slot - 1, slot, slot + 1) if slot_count else ():
        days = (levels_by_slot[k] for k in range(neighbor % slot_count, neighbor, slot_count))
        if daily_means := [np.mean(levels) for levels in days if levels]:
            means.append(compute_running_mean(daily_means, 7))
            day_count = max(day_count, min(len(daily_means), 7))
    return min(means, default=0), max(means, default=0), day_count


def generate_evidence(op, blocks):
    """Yield (row, evidence, old level, new level) for `blocks`, up to the first alert."""
    slot_count = min(DAY // (16 * op.every), 48) if op.every and op.every <= 900 * SECOND else 0
    min_tolerance, cycle_tolerance = (0.1, 0.9) if op.arity == 1 else (0.05, 0.35)
    interval = convert_false_alarm_interval(op.false_alarm_every, op.every)
    if len(seeds := list(itertools.islice(blocks, 3))) < 3:
        return
    levels, residuals, levels_by_slot = [np.median(seeds, axis=0)[1]], [], defaultdict(list)
    log_e_values, runs, reference, profile_start = {1: 0.0, -1: 0.0}, {}, None, None
    for count, (row, level) in enumerate(blocks, 1):
        slot = row * slot_count * (op.every or 0) // DAY
        low, high, day_count = find_usual_range(levels_by_slot, slot, slot_count)
        limit, history_ratio = math.inf, 48 / max(len(residuals), 1)
        if day_count and profile_start is None:
            profile_start = len(residuals)
        if count > 16:
            if not any(log_e_values.values()):
                reference = compute_moments(levels, residuals, profile_start)
            mean, variance, smoothed_variance = reference
            deviation = variance**0.5 + 1e-3
            persistent_deviation = max(smoothed_variance - variance / 15, 0) ** 0.5
            tolerance = (high - low) / 2 + max(
                min_tolerance
                + (1 if day_count else 2.5 * (1 + history_ratio)) * persistent_deviation,
                cycle_tolerance / (1 + day_count) ** 0.75 if slot_count else 0,
            )
            expected = (low + high) / 2 if day_count else mean
            for sign, previous in log_e_values.items():
                runs[sign] = [*(runs[sign] if previous else []), (expected, level)]
                score = np.clip((sign * (level - expected) - tolerance) / deviation, -3, 3)
                inflation = max(15 * smoothed_variance / deviation**2, 1 + history_ratio**2)
                log_e_values[sign] = max(previous + (score - 0.5) / inflation, 0)
            sign = max(log_e_values, key=log_e_values.get)
            threshold = max(math.log(2 * interval * count / (row - seeds[-1][0])), 3)
            weights = [k * (k + 1) for k in range(1, len(runs[sign]) + 1)]
            yield row, log_e_values[sign] / threshold, *np.average(runs[sign], 0, weights)
            if log_e_values[sign] >= threshold:
                return
            limit = tolerance + 4 * deviation
        mean = compute_running_mean(levels, 64)
        levels.append(np.clip(level, mean - 2, mean + 2))
        levels_by_slot[slot].append(levels[-1])
        residual = levels[-1] - ((low + high) / 2 if day_count else mean)
        residuals.append(np.clip(residual, -limit, limit))


@register_oracle(st.CorrelationDrift, st.VolatilityDrift)
def compute_return_drift(op, *returns):
    old_value, new_value, evidence = np.full((3, len(returns[0])), np.nan)
    convert_level = np.exp if op.arity == 1 else np.sin
    blocks = generate_levels(op.every, *returns)
    while results := list(generate_evidence(op, blocks)):
        for row, ratio, *levels in results:
            evidence[row:] = ratio
            if ratio >= 1:
                evidence[row], evidence[row + 1 :] = 1, np.nan
                old_value[row], new_value[row] = convert_level(levels)
    fired = np.isfinite(new_value)
    return {"fired": fired, "old_value": old_value, "new_value": new_value, "evidence": evidence}
