"""The SARIMAX oracle: a dense Kalman filter and a dense prediction-error estimator."""

import numpy as np
from numpy.polynomial.polynomial import polypow
from scipy.linalg import block_diag

import streamts as st
from tests.oracles import register_oracle
from tests.oracles.forecasting import NAN, stack_rows


class DenseKalmanFilter:
    """The covariance of a row's shock and of the states of the filters a v = c e and A y = C v.

    Each state entry is the contribution of past rows to one future output.
    """

    def __init__(self, size):
        self.size, self.covariance = size, np.zeros((1 + 2 * size,) * 2)
        self.e, short, seasonal = np.eye(1 + 2 * size)[[0, 1, 1 + size]]
        self.v, self.y = self.e + short, self.e + short + seasonal

    def compute_excess_variance(self):
        return self.y @ self.covariance @ self.y

    def can_update_polynomials(self):
        return self.compute_excess_variance() + self.covariance[1, 1] < 300

    def compute_weight(self):
        return 1 / (1 + self.compute_excess_variance())

    def process_row(self, filters, shock_variance, is_observed):
        """Advance one row, and return the covariance of its error with each future correction."""
        a, sa, c, sc = (np.pad(terms, (0, self.size + 1 - len(terms))) for terms in filters)
        prior = self.covariance + shock_variance * np.outer(self.e, self.e)
        gains = prior @ self.y
        posterior = prior - is_observed * np.outer(gains, gains) / (self.y @ gains)
        shift = np.eye(self.size, k=1)
        transition = block_diag(0, shift, shift)
        transition[1 : 1 + self.size] += np.outer(c[1:], self.e) - np.outer(a[1:], self.v)
        transition[1 + self.size :] += np.outer(sc[1:], self.v) - np.outer(sa[1:], self.y)
        self.covariance = transition @ posterior @ transition.T
        regular, seasonal = np.split(gains[1:], 2)
        return np.convolve(sc, regular) + np.convolve(a, seasonal)


class DenseSARIMAEstimator:
    """SARIMAX's estimator, with dense polynomials and a dense solve.

    The coefficients are the intercept, beta, then the AR, seasonal AR, MA and seasonal MA
    polynomials, each written 1 + p B + ...
    """

    def __init__(self, operator):
        (p, d, q), (sp, sd, sq, season) = operator.order, operator.seasonal_order or (0, 0, 0, 1)
        season = operator.rows_in("season", season)
        self.strides = 1, season, 1, season
        self.differencing = [
            polypow(self.build_polynomial([-1], stride), n) for stride, n in ((1, d), (season, sd))
        ]
        self.differences = np.convolve(*self.differencing)
        self.difference_lags = np.flatnonzero(self.differences)[1:]
        self.kalman = DenseKalmanFilter(1 + max(p + d, q, season * max(sp + sd, sq)))
        self.has_intercept = d + sd == 0 if operator.intercept is None else operator.intercept
        self.linear_count = self.has_intercept + operator.exog
        ends = np.cumsum([self.linear_count, p, sp, q, sq])
        self.blocks = [slice(*ends[i : i + 2]) for i in range(4)]
        self.theta, self.information = np.zeros(ends[-1]), np.zeros((ends[-1],) * 2)
        self.first_update_row = len(self.differences) - 1 + p + sp * season
        self.decay = 0.5 ** (1 / (operator.halflife or np.inf))
        self.squares = self.weight = self.update_count = 0

    @staticmethod
    def build_polynomial(coefficients, stride):
        dense = np.zeros(len(coefficients) * stride + 1)
        dense[::stride] = [1, *coefficients]
        return dense

    def expand_polynomials(self, theta):
        a, sa, c, sc = map(
            self.build_polynomial, (theta[b] for b in self.blocks), self.strides, strict=True
        )
        return np.convolve(a, sa), np.convolve(c, sc)

    @staticmethod
    def apply_polynomial(polynomial, series):
        """Return `polynomial`, in the lag operator B, applied to the last row of `series`."""
        recent = series[::-1][: len(polynomial)]
        return polynomial[: len(recent)] @ recent

    def compute_error(self, theta, differenced, shocks):
        """Return the forecast error of the last row, whose entry in `shocks` must be zero."""
        ar, ma = self.expand_polynomials(theta)
        noise = (
            differenced[:, 0] - differenced[:, 1:] @ theta[self.has_intercept : self.linear_count]
        )
        return (
            self.apply_polynomial(ar, noise)
            - theta[: self.has_intercept].sum()
            - self.apply_polynomial(ma, shocks)
        )

    def impute_row(self, levels, differenced, shocks, gradients, corrections):
        """Impute the last row.

        `corrections` starts at that row. Its columns are the forecast correction, the number of
        imputed rows in the difference, and the gradient corrections.
        """
        if len(levels) < len(self.differences):
            levels[-1] = levels[-2]
        else:
            differenced[-1, 1:] = -self.apply_polynomial(
                self.expand_polynomials(self.theta)[0], differenced[:, 1:]
            )
            differenced[-1, 0] = corrections[0, 0] - self.compute_error(
                self.theta, differenced, shocks
            )
            levels[-1] = differenced[-1] - self.apply_polynomial(self.differences, levels)
        self.remove_imputation_error(differenced, corrections, corrections[0, 0])
        corrections[self.difference_lags, 1] += 1
        if len(levels) > self.first_update_row:
            full_ar = np.convolve(self.expand_polynomials(self.theta)[0], self.differences)
            corrections[: len(full_ar), 2:] -= np.outer(
                full_ar, self.compute_gradient(differenced, shocks, gradients, corrections)
            )
        self.kalman.process_row(
            self.build_filters(),
            1 if len(levels) > self.first_update_row else 1e4,
            is_observed=False,
        )

    def process_observation(self, levels, differenced, shocks, gradients, corrections):
        if len(levels) >= len(self.differences):
            differenced[-1] = self.apply_polynomial(self.differences, levels)
        if len(levels) <= self.first_update_row:
            self.kalman.process_row(self.build_filters(), 1e8, is_observed=True)
            return NAN
        error = self.compute_error(self.theta, differenced, shocks) - corrections[0, 0]
        weight = self.kalman.compute_weight()
        gradient = self.compute_gradient(differenced, shocks, gradients, corrections)
        posterior_error = self.update_coefficients(error, gradient, weight)
        shocks[-1], gradients[-1] = weight * posterior_error, weight * gradient
        self.remove_imputation_error(
            differenced, corrections, corrections[0, 0] + posterior_error - shocks[-1]
        )
        gains = self.kalman.process_row(self.build_filters(), 1, is_observed=True)
        corrections[: len(gains)] += np.outer(gains, [shocks[-1], 0, *-gradients[-1]])
        return error

    def remove_imputation_error(self, differenced, corrections, imputation_error):
        ar = self.expand_polynomials(self.theta)[0]
        removed = imputation_error * bool(corrections[0, 1])
        differenced[-1, 0] -= removed
        corrections[1 : len(ar), 0] -= ar[1:] * removed

    def build_filters(self):
        a, sa, c, sc = map(
            self.build_polynomial, (self.theta[b] for b in self.blocks), self.strides, strict=True
        )
        return np.convolve(a, self.differencing[0]), np.convolve(sa, self.differencing[1]), c, sc

    def compute_gradient(self, differenced, shocks, gradients, corrections):
        # The error is linear in each coefficient alone, so a unit difference is its derivative.
        error = self.compute_error(self.theta, differenced, shocks)
        perturbed = self.theta + np.eye(len(self.theta))
        direct = np.array(
            [error - self.compute_error(theta, differenced, shocks) for theta in perturbed]
        )
        direct[self.linear_count :] *= self.update_count >= self.linear_count
        return (
            direct
            - self.apply_polynomial(self.expand_polynomials(self.theta)[1], gradients)
            + corrections[0, 2:]
        )

    def update_coefficients(self, error, gradient, weight):
        """Take one Gauss-Newton step, and return the a posteriori error."""
        update_count = self.update_count
        self.update_count += 1
        decay = min(self.decay, 1 - 0.05 * 0.99**update_count)
        self.information = decay * self.information + weight * np.outer(gradient, gradient)
        ridge = 4 * (self.squares + weight * error**2) / (self.weight + 1)
        system = self.information + np.diag(ridge * (np.arange(len(gradient)) >= self.linear_count))
        step = self.compute_step(system, weight * gradient * error, update_count)
        if update_count >= self.linear_count:
            leverage = weight * gradient @ np.linalg.solve(system, gradient)
            self.squares = decay * self.squares + weight * error**2 * (1 - leverage)
            self.weight = decay * self.weight + 1
        self.theta += step
        return error - gradient @ step

    def compute_step(self, system, right_side, update_count):
        step = np.zeros(len(right_side))

        def solve_leading(end):
            step[:end] = np.linalg.solve(
                system[:end, :end], right_side[:end] - system[:end, end:] @ step[end:]
            )

        if update_count < self.linear_count:  # n rows fit only the first n coefficients
            solve_leading(update_count + 1)
            return step
        for block, limit in zip(self.blocks[::-1], (0.995, 0.995, 0.99999, 0.99999), strict=True):
            solve_leading(block.stop)
            candidate_steps = (step[block] / 2**n for n in range(8))
            stable_steps = (
                s for s in candidate_steps if self.is_stable(self.theta[block] + s, limit)
            )
            step[block] = next(stable_steps, 0.0) * self.kalman.can_update_polynomials()
        solve_leading(self.linear_count)
        return step

    @staticmethod
    def is_stable(coefficients, limit):
        while len(coefficients) and abs(last := coefficients[-1]) <= limit:
            coefficients = (coefficients[:-1] - last * coefficients[-2::-1]) / (1 - last**2)
        return len(coefficients) == 0


@register_oracle(st.SARIMAX)
def compute_sarimax(operator, y, *exog):
    model = DenseSARIMAEstimator(operator)
    table = np.column_stack([y, *(np.r_[[NAN] * operator.exog_lag, x][: len(x)] for x in exog)])
    is_usable, is_complete = np.isfinite(table).all(axis=1), np.isfinite([y, *exog]).all(axis=0)
    start, rows = is_usable.argmax(), [{} for _ in y]
    table = table - table[start] * model.has_intercept
    state = [
        np.zeros(shape) for shape in (table.shape, table.shape, len(y), (len(y), model.theta.size))
    ]
    corrections = np.zeros((len(y) + 2 * model.kalman.size, 2 + model.theta.size))
    for t in range(start, len(y)):
        history = [series[start : t + 1] for series in state]
        had_forecast = model.weight
        error = NAN
        if is_usable[t]:
            state[0][t] = table[t]
            error = model.process_observation(*history, corrections[t:])
        else:
            model.impute_row(*history, corrections[t:])
        if model.weight and is_complete[t]:
            a, sa, c, sc = (model.theta[block] for block in model.blocks)
            coef = np.r_[-a, c, -sa, sc, model.theta[model.has_intercept : model.linear_count]]
            rows[t] = {
                "coef": coef if coef.size else np.array([NAN]),
                "sigma": (model.squares / model.weight) ** 0.5,
                "residual": error if had_forecast else NAN,
            }
    return stack_rows(rows)
