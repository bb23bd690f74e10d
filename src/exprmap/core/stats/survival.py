"""Kaplan-Meier curves, and statsmodels' log-rank test and Cox's hazard ratios."""

from __future__ import annotations

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

_Z = ndtri(0.975)
# A standard error above this means that the likelihood has no maximum.
_MAX_ERROR = 20


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> pd.DataFrame:
    """Return the curve at each time, with a 95% interval on the log scale, as R's ``survfit``."""
    curve = pd.DataFrame({"n_events": event, "n_censored": 1 - event}).groupby(time).sum()
    curve.insert(0, "n_at_risk", curve.sum(axis=1)[::-1].cumsum())
    hazard = curve["n_events"] / curve["n_at_risk"]
    survival = (1 - hazard).cumprod()
    # Greenwood's variance, which a curve at 0 does not have.
    variance = (hazard / (1 - hazard) / curve["n_at_risk"]).cumsum().where(survival > 0)
    spread = np.exp(_Z * np.sqrt(variance))
    low, high = survival / spread, np.minimum(survival * spread, 1)
    return curve.astype(int).assign(survival=survival, low=low, high=high).reset_index(names="time")


def median_time(curve: pd.DataFrame) -> float:
    """Return when a curve falls to a half: the middle of the step, if it rests there."""
    steps = curve[curve["n_events"] > 0]
    reached, passed = (
        steps["time"][steps["survival"] < 0.5 + slack].min() for slack in (1e-9, -1e-9)
    )
    return float(reached if np.isnan(passed) else (reached + passed) / 2)


def log_rank(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> float:
    """Return the p-value. A group that has left before the first event tells nothing."""
    from statsmodels.duration.survfunc import survdiff

    at_risk = time >= time[event == 1].min()
    if (n_groups := len(np.unique(groups[at_risk]))) < 2:
        return np.nan
    try:
        statistic = survdiff(time[at_risk], event[at_risk], groups[at_risk])[0]
    except np.linalg.LinAlgError:
        return np.nan
    return float(chdtrc(n_groups - 1, statistic))


def hazard_ratios(
    time: np.ndarray, event: np.ndarray, groups: np.ndarray, reference: int
) -> pd.DataFrame:
    """Compare each group that has events with the reference, with Efron's ties."""
    from statsmodels.duration.hazard_regression import PHReg

    with_events = np.unique(groups[event == 1])
    others, used = with_events[with_events != reference], np.isin(groups, with_events)
    logs, errors = np.full((2, groups.max() + 1), np.nan)
    if 0 < len(others) < len(with_events):
        matrix = (groups[used, None] == others).astype(float)
        with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
            fit = PHReg(time[used], matrix, event[used], ties="efron").fit()
            errors[others] = fit.bse
            logs[others] = np.where(fit.bse < _MAX_ERROR, fit.params, np.nan)
    logs[reference] = 0
    low, high = np.exp(logs - _Z * errors), np.exp(logs + _Z * errors)
    p_value = chdtrc(1, np.square(logs / errors))
    return pd.DataFrame(
        {"hazard_ratio": np.exp(logs), "low": low, "high": high, "p_value": p_value}
    )
