import numpy as np


def fit_weighted_ar(op, window):
    origin = window[-1] if op.intercept else 0.0
    rows = np.lib.stride_tricks.sliding_window_view(window - origin, op.order + 1)[:, ::-1]
    design = np.column_stack([rows[:, 1:], np.ones((len(rows), int(op.intercept)))])
    weights = 0.5 ** (np.arange(len(rows))[::-1] / (op.halflife or np.inf))
    sqrt_weights = np.sqrt(weights)
    solution = np.linalg.lstsq(design * sqrt_weights[:, None], rows[:, 0] * sqrt_weights)[0]
    coef, constant = solution[: op.order], solution[op.order :].sum()
    return {
        "coef": coef,
        "intercept": constant + origin * (1 - coef.sum()),
        "sigma": np.sqrt(np.average((rows[:, 0] - design @ solution) ** 2, weights=weights)),
        "forecast": origin + constant + coef @ rows[-1, :-1],
    }
