"""The warnings that a fit can end with."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skpacbayes._core.seal import SealedRun
from skpacbayes._fitting.problem import Problem
from skpacbayes._fitting.target import MOST_NATS
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.risks import Risk

_LEAST_CARRIERS = 2.5  # effective draws, at the end and at each reweighting
_LEAST_DISTINCT = 0.25  # share of the draws
_PAY = "If you refit on these rows, count every fit in the certificate's n_candidates."


def warn_if_degenerate(run: SealedRun) -> None:
    n_draws, n_distinct = len(run.theta), len(np.unique(run.theta[:, 0]))
    carriers = float(run.weight_ess.min()) * n_draws
    if abs(run.log_normaliser) > MOST_NATS:
        warnings.warn(
            f"gamma times the risk is about {-run.log_normaliser:.1e}, too large for float64. "
            "The draws are not those of the posterior, and the certificate is loose. Extreme "
            f"values have overwhelmed the risk: use risk='trimmed_mean'. {_PAY}",
            ConvergenceWarning,
            stacklevel=2,
        )
        return
    enough = min(_LEAST_CARRIERS, n_draws / 8)
    if n_distinct >= _LEAST_DISTINCT * n_draws and min(carriers, run.ess) >= enough:
        return
    warnings.warn(
        f"The posterior's cloud is degenerate: its {n_draws} draws ({n_distinct} distinct) are "
        f"worth about {min(carriers, run.ess):.0f} independent ones. The certificate is still "
        "valid, though looser than it need be, but the draws' spread is unreliable. Pass "
        "sampler=TemperedSMC(effort=5) (from skpacbayes.samplers), or soften the posterior with a "
        "higher temperature. Median of means grows rough with many blocks: give MedianOfMeans more "
        f"n_partitions, or use risk='trimmed_mean', which is as robust, and smooth. {_PAY}",
        ConvergenceWarning,
        stacklevel=2,
    )


def warn_if_overwhelmed(problem: Problem) -> None:
    start = problem.start
    if not start.settings.is_robust or not isinstance(start.settings.risk, Risk):
        return
    rows, outliers = start.rows.take(start.in_risk), start.outliers[start.in_risk]
    for risk, members in zip(problem.risks, rows.family.strata(rows.y), strict=True):
        found = np.count_nonzero(outliers[members])
        if found and found > (tolerated := risk.tolerance(len(members))):
            where = "rows of one class" if rows.n_classes else "rows"
            warnings.warn(
                f"The robust start found {found} outliers among {len(members)} {where}, and "
                f"{risk!r} withstands only {tolerated}. Leave n_blocks, contamination and trim at "
                f"'auto', or raise them, or use risk='trimmed_mean'. {_PAY}",
                ContaminationWarning,
                stacklevel=2,
            )
            return
