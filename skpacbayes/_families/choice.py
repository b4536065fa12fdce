"""The kind of response that a regressor's loss stands for."""

from skpacbayes._families.family import Family
from skpacbayes._families.positive import Positive
from skpacbayes._families.real import Real
from skpacbayes._families.working_loss import Loss
from skpacbayes._traits import traits
from skpacbayes.losses import Tweedie


def regression_family(loss: Loss) -> Family:
    if not isinstance(loss, Tweedie):
        return Real()
    if not traits(loss).log_link:
        raise ValueError(
            f"{type(loss).__name__} replaces the formula of a deviance, which is fixed by its "
            "power. A loss of your own must subclass RegressionLoss."
        )
    return Positive(loss)
