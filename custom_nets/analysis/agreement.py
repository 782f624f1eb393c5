"""How well two methods agree (Bland and Altman, Lancet 1986; Shrout and Fleiss, Psychol Bull 1979)."""

from dataclasses import dataclass

import numpy as np

MIN_PAIRS = 3


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """Differences are the first method minus the second."""

    mean_difference: float
    sd: float
    lower_limit: float
    upper_limit: float
    icc: float | None
    """None if no value differs from another."""


def compute_absolute_icc(ratings: np.ndarray) -> float | None:
    """ICC(2,1) of (subjects, raters): two-way, absolute agreement, single measures."""
    subjects, raters = ratings.shape
    between_subjects, between_raters = raters * ratings.mean(1).var(ddof=1), subjects * ratings.mean(0).var(ddof=1)
    residuals = ratings - ratings.mean(1, keepdims=True) - ratings.mean(0) + ratings.mean()
    error = (residuals**2).sum() / ((subjects - 1) * (raters - 1))
    total = between_subjects + (raters - 1) * error + raters * (between_raters - error) / subjects
    return float((between_subjects - error) / total) if total > 0 else None


def compute_agreement(pairs: np.ndarray) -> Agreement:
    differences = pairs[:, 0] - pairs[:, 1]
    mean, sd = float(differences.mean()), float(differences.std(ddof=1))
    return Agreement(
        mean_difference=mean,
        sd=sd,
        lower_limit=mean - 1.96 * sd,
        upper_limit=mean + 1.96 * sd,
        icc=compute_absolute_icc(pairs),
    )
