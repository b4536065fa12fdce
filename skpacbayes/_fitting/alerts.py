"""The warnings that a fit can end with."""

import math
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skpacbayes._core.seal import SealedRun
from skpacbayes._models.linear.problem import MOST_NATS, Problem
from skpacbayes._warnings import warn
from skpacbayes.exceptions import ContaminationWarning

# With fewer effective draws, the ends of a 90% interval are off by a third of a posterior sd.
_LEAST_ESS = 50.0
_LEAST_ESS_SHARE = 0.2  # of the draws, for a user who asks for few
_LEAST_CARRIERS = 2.5  # effective draws at each reweighting, which later moves may multiply
_LEAST_DISTINCT = 0.25  # share of the draws
_PAY = "If you refit on these rows, count every fit in the certificate's n_candidates."


def warn_if_degenerate(run: SealedRun, risks: list[Any]) -> None:
    n_draws, n_distinct = len(run.theta), len(np.unique(run.theta[:, 0]))
    carriers = float(run.weight_ess.min()) * n_draws
    if abs(run.log_normaliser) > MOST_NATS:
        warn(
            f"gamma times the risk is about {-run.log_normaliser:.1e}, too large for float64. "
            "The draws are not those of the posterior, and the certificate is loose. Extreme "
            f"values have overwhelmed the risk: use risk='trimmed_mean'. {_PAY}",
            ConvergenceWarning,
        )
        return
    is_spread = n_distinct >= _LEAST_DISTINCT * n_draws
    is_carried = carriers >= min(_LEAST_CARRIERS, n_draws / 8)
    if is_spread and is_carried and run.ess >= min(_LEAST_ESS, _LEAST_ESS_SHARE * n_draws):
        return
    worth = min(run.ess, n_distinct, math.inf if is_carried else carriers)
    warn(
        f"The posterior's cloud is degenerate: its {n_draws} draws ({n_distinct} distinct) are "
        f"worth about {worth:.0f} independent ones. The certificate is still valid, though looser "
        "than it need be, but the draws' spread is unreliable. Pass sampler=TemperedSMC(effort=5) "
        f"(from skpacbayes.samplers), or a larger n_draws.{_block_advice(risks)} {_PAY}",
        ConvergenceWarning,
    )


def _block_advice(risks: list[Any]) -> str:
    if not any(getattr(risk, "partition", None) == "random" for risk in risks):
        return ""
    return (
        " Many random blocks make median of means rough: leave n_blocks, contamination and "
        "partition at 'auto', or give MedianOfMeans more n_partitions."
    )


def warn_if_overwhelmed(problem: Problem) -> None:
    start = problem.start
    if not start.settings.is_robust or not start.settings.risk._is_by_stratum:
        return
    rows, outliers = start.rows.take(start.in_risk), start.outliers[start.in_risk]
    for risk, members in zip(problem.risks, rows.family.strata(rows), strict=True):
        found = np.count_nonzero(outliers[members])
        if found and found > (tolerated := risk.tolerance(len(members))):
            where = "rows of one class" if rows.n_classes else "rows"
            warn(
                f"The robust start found {found} outliers among {len(members)} {where}, and "
                f"{risk!r} withstands only {tolerated}. Leave the risk's settings and screen at "
                f"'auto', or use risk='trimmed_mean'. {_PAY}",
                ContaminationWarning,
            )
            return
