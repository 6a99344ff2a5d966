import numpy as np
from scipy.linalg import expm
from scipy.stats import norm

import streamts as st
from streamts.warp import filter_bank
from tests.oracles import register_oracle


def build_circular_laplacian(cell_count):
    eye = np.eye(cell_count)
    return np.roll(eye, 1, axis=0) - 2 * eye + np.roll(eye, -1, axis=0)


class KalmanMixture:
    """A reference Kalman filter per member and cell, mixed by a dense transition matrix."""

    def __init__(self, operator, amplitude, phase):
        self.operator, self.period, self.observation_count = operator, operator.state.period, 0
        self.decay = 0.5 ** (1 / (operator.halflife or 20 * self.period))
        self.angles = np.arange(operator.cells) * 2 * np.pi / operator.cells
        self.sigmas = filter_bank.CYCLE_LENGTH_CVS * np.sqrt(self.period)
        member_count, coefficient_count = len(self.sigmas), 2 * operator.harmonics
        self.member_weights = np.full(member_count, 1 / member_count)
        self.noise_variances = np.full(member_count, max(1 - amplitude**2 / 2, 0.05))
        self.cell_weights = np.tile(np.exp(4 * np.cos(self.angles - phase)), (member_count, 1))
        self.state_means = np.tile(
            amplitude * np.eye(coefficient_count)[1], (member_count, operator.cells, 1)
        )
        self.state_covariances = np.tile(
            0.25 * np.eye(coefficient_count), (member_count, operator.cells, 1, 1)
        )
        variances = (self.sigmas * operator.cells / self.period) ** 2
        self.transition = np.array(
            [expm(v / 2 * build_circular_laplacian(operator.cells)) for v in variances]
        )

    def build_regressors(self, row):
        angles = self.angles + 2 * np.pi * row / self.period
        higher_harmonics = [
            f(k * angles) for k in range(2, self.operator.harmonics + 1) for f in (np.sin, np.cos)
        ]
        return np.column_stack([np.ones_like(angles), np.sin(angles), *higher_harmonics])

    def apply_transition(self, row_count):
        transition = (1 - filter_bank.JUMP_PROBABILITY) * np.linalg.matrix_power(
            self.transition, row_count
        )
        probabilities = self.cell_weights / self.cell_weights.sum(1)[:, None]
        transition += filter_bank.JUMP_PROBABILITY / self.operator.cells
        joint = transition * probabilities[:, None]
        self.cell_weights = joint.sum(axis=2)
        mixing_weights = joint / self.cell_weights[..., None]
        mean = mixing_weights @ self.state_means
        deviations = self.state_means[:, None] - mean[:, :, None]
        between_covariance = (mixing_weights[..., None] * deviations).swapaxes(2, 3) @ deviations
        self.state_means = mean
        within_covariance = np.einsum("kji,kiab->kjab", mixing_weights, self.state_covariances)
        self.state_covariances = within_covariance + between_covariance

    def predict_cells(self, row):
        """Return each cell's predictive mean, noise-free variance and state covariance with y."""
        regressors = self.build_regressors(row)
        gain = np.einsum("kjab,jb->kja", self.state_covariances, regressors)
        return (self.state_means * regressors).sum(axis=2), (gain * regressors).sum(axis=2), gain

    def predict_observation(self, row):
        means, variances, _ = self.predict_cells(row)
        weights = self.member_weights[:, None] * self.cell_weights
        mean = (weights * means).sum()
        return mean, np.sqrt(
            (weights * ((means - mean) ** 2 + variances + self.noise_variances[:, None])).sum()
        )

    def apply_observation(self, row, y):
        means, variances, gain = self.predict_cells(row)
        innovation_variances = variances + self.noise_variances[:, None]
        self.cell_weights = self.cell_weights * norm.pdf(y, means, np.sqrt(innovation_variances))
        self.state_means = self.state_means + gain * ((y - means) / innovation_variances)[..., None]
        self.state_covariances = (
            self.state_covariances
            - gain[..., None] * gain[..., None, :] / innovation_variances[..., None, None]
        )
        means, variances, _ = self.predict_cells(row)
        process_noise = self.noise_variances * (1 - self.decay) ** 2
        factors = np.diag([1] + [2] * (self.state_means.shape[2] - 1))
        self.state_covariances += process_noise[:, None, None, None] * factors
        squares = np.average((y - means) ** 2 + variances, axis=1, weights=self.cell_weights)
        self.observation_count += 1
        rate = max(2 / (self.observation_count + 8), 1 - self.decay)
        self.noise_variances += rate * (squares - self.noise_variances)
        member_weights = self.member_weights**self.decay * self.cell_weights.sum(axis=1)
        self.member_weights = (
            member_weights / member_weights.sum() + filter_bank.JUMP_PROBABILITY**2
        )

    def compute_estimates(self):
        """Return the mean coefficients, and the angles of the offset and of the peak."""
        weights = self.member_weights[:, None] * self.cell_weights
        coef = np.einsum("kj,kja->a", weights, self.state_means)
        heights = self.build_regressors(0) @ coef
        peak_cell = heights.argmax()
        a, b, _ = np.polyfit([-1, 0, 1], heights.take(peak_cell + np.arange(-1, 2), mode="wrap"), 2)
        peak_angle = (peak_cell - b / (2 * a)) * self.angles[1]
        return coef, np.angle((weights * np.exp(1j * self.angles)).sum()), peak_angle


@register_oracle(st.WarpFilter)
def compute_warp_filter(operator, y):
    """Return the expected results for a stream `y` on which the filter never restarts."""
    period, z_critical = operator.state.period, norm.ppf((1 + operator.level) / 2)
    rows = np.flatnonzero(np.isfinite(y))
    warm_up_rows = rows[: max(int(np.ceil(period)), 16)]
    center, scale = y[warm_up_rows].mean(), y[warm_up_rows].std()
    z = (y - center) / scale
    phasor = 2j * np.mean(z[warm_up_rows] * np.exp(-2j * np.pi * warm_up_rows / period))
    mixture = KalmanMixture(operator, abs(phasor), np.angle(phasor))
    results = {field.name: np.full(len(y), np.nan) for field in operator.fields}
    phase, predicted_row = 0.0, None
    for row in rows[rows >= warm_up_rows[-1]]:
        if predicted_row is not None:
            if row > predicted_row:
                mixture.apply_transition(row - predicted_row)
            mean, sd = mixture.predict_observation(row)
            if abs(z[row] - mean) <= 6 * sd:
                mixture.apply_observation(row, z[row])
        mixture.apply_transition(1)
        predicted_row = row + 1
        mean, sd = mixture.predict_observation(row + 1)
        coef, angle, peak_angle = mixture.compute_estimates()
        phase = np.unwrap([phase, angle])[1]
        offset = phase * period / (2 * np.pi)
        for name, value in {
            "offset": offset,
            "amplitude": scale * abs(coef[1]),
            "intercept": center + scale * coef[0],
            "sigma_y": scale * np.sqrt(mixture.member_weights @ mixture.noise_variances),
            "sigma_t": np.exp(mixture.member_weights @ np.log(mixture.sigmas)),
            "forecast": center + scale * mean,
            "low": center + scale * (mean - z_critical * sd),
            "high": center + scale * (mean + z_critical * sd),
            "next_peak": (peak_angle * period / (2 * np.pi) - row - offset) % period,
        }.items():
            results[name][row] = value
    return results
