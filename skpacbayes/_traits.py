"""What the rest of the package may rely on about a loss, a risk or a prior."""

from dataclasses import dataclass

_FORMULAS = ("__call__", "standard_log_density")


@dataclass(frozen=True)
class Traits:
    """The defaults promise nothing.

    `formula` names a built-in formula, which may have a fast path. It is safe in float32, unless
    it has a `log_link`: it is then a deviance, at a mean that is the exponential of the score.
    A loss with a `degree` is convex, is multiplied by c**degree when the residual and the scale are
    multiplied by c, and has a degree-th root that obeys the triangle inequality. A `quadratic` one
    is the squared residual, and a `flat` one has no slope to follow. A `robust` risk gets the
    robust start.
    """

    formula: str | None = None
    degree: int | None = None
    quadratic: bool = False
    flat: bool = False
    log_link: bool = False
    robust: bool = True


def traits(plugin: object, *methods: str) -> Traits:
    """Return the nearest class's `_traits`, unless a nearer one replaces a formula or `methods`."""
    for kind in type(plugin).__mro__:
        if "_traits" in vars(kind):
            return vars(kind)["_traits"]
        if any(name in vars(kind) for name in (*_FORMULAS, *methods)):
            break
    return Traits()
