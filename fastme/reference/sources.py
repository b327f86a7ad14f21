"""Each row's joint normal: the latents, then the errors of the readings and of the outcome."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sources:
    mean: np.ndarray  # (row, source); with nodes, (node, row, source)
    covariance: np.ndarray  # (row, source, source)
    loading: np.ndarray  # (reading, source): each is a latent plus its own error
    seen: np.ndarray  # (row, reading), with NaN for a gap

    def given_readings(
        self, level: np.ndarray, slopes: np.ndarray, offset: np.ndarray | None
    ) -> np.ndarray:
        """The readings' log density; and eta's mean and variance given them.

        eta is level + slopes'sources + offset, plus the outcome's error. `slopes` is like `mean`.
        """
        present, m = ~np.isnan(self.seen), len(self.loading)
        loading = self.loading * present[..., None]
        across = loading @ self.covariance
        among = across @ loading.transpose(0, 2, 1) + np.eye(m) * ~present[..., None]
        residual = np.where(present, self.seen - self.mean @ self.loading.T, 0)
        weighted = np.einsum("rij,...rj->...ri", np.linalg.inv(among), residual)
        log_seen = -0.5 * (
            np.sum(residual * weighted, axis=-1)
            + np.linalg.slogdet(among)[1]
            + present.sum(axis=1) * np.log(2 * np.pi)
        )
        mean = self.mean + np.einsum("ris,...ri->...rs", across, weighted)
        covariance = self.covariance - across.transpose(0, 2, 1) @ np.linalg.solve(among, across)
        slopes = slopes + np.eye(slopes.shape[-1])[-1]
        mu = level + np.sum(slopes * mean, axis=-1) + (0 if offset is None else offset)
        s2 = np.sum(np.einsum("rij,...rj->...ri", covariance, slopes) * slopes, axis=-1)
        return np.array([log_seen, mu, np.maximum(s2, 0)])
