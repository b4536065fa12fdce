"""The mean over the classes of the share that is missed: one minus the balanced accuracy."""

import numpy as np

from skpacbayes._core.evidence import Evidence
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._quantities.error_rate import class_losses


class BalancedError(Quantity):
    """The classes' bounds must hold together, so they share δ."""

    @property
    def name(self) -> str:
        return "balanced_error"

    def claim(self, evidence: Evidence, options: Options) -> Claim:
        options.require_plain("metric='balanced_error'")
        options.refuse_bad_rows("The balanced error")
        losses = class_losses(evidence, options)
        codes, delta = range(losses.n_classes), options.budget / losses.n_classes
        missed = [losses.draws_missing(code) for code in codes]
        return Claim(
            value=float(np.mean([losses.class_bound(code, options, delta) for code in codes])),
            worst=1.0,
            empirical=float(np.mean([each.mean if each.n else 1.0 for each in missed])),
            n=min(each.n for each in missed),
            kl=evidence.kl,
            baseline=1 - 1 / losses.n_classes,
            details={"metric": self.name, **losses.details(options)},
        )
