"""The options of a certificate, and which of them each method takes."""

from dataclasses import dataclass
from typing import Any

from skpacbayes._checks import check_choice, check_count, check_number
from skpacbayes._core.measurement import Assumption, Measurement

BOUNDED_METHODS = ("betting", "kl", "mcallester", "catoni")
FINITE_METHODS = ("occam", "tandem")
# The moments that each method on the unclipped loss accepts; it needs exactly one.
MOMENTS = {
    "subgaussian": ("sigma",),
    "variance": ("sigma",),
    "soft_truncation": ("second_moment",),
    "kurtosis": ("kurtosis",),
    "median_of_means": ("sigma", "kurtosis"),
}
_NEED_CLEAN_ROWS = ("subgaussian", "variance", "kurtosis")


@dataclass(frozen=True)
class Disagreement:
    """The mean capped loss between `predict` and a draw on `n` fresh rows, over the cap."""

    share: float
    n: int


@dataclass(frozen=True)
class Options:
    """The keywords of ``certificate``; `disagreement` is measured on ``X_unlabeled``.

    `subgroup` is a code and its label. `has_levels` says that the list of some column's levels was
    learned. The last three fields are what `certify` found around the
    estimator: further assumptions, a `threshold` on the probability of the second class that
    overrides the estimator's own, and the name of a `transform` of y.
    """

    delta: float = 0.05
    method: str = "betting"
    target: str = "draws"
    sigma: float | None = None
    second_moment: float | None = None
    kurtosis: float | None = None
    assumed_contamination: float | None = None
    n_bad: int | None = None
    n_candidates: int = 1
    disagreement: Disagreement | None = None
    subgroup: tuple[int, Any] | None = None
    has_levels: bool = False
    further: tuple[Assumption, ...] = ()
    threshold: float | None = None
    transform: str | None = None

    @property
    def budget(self) -> float:
        """The part of δ that this fit may spend."""
        return self.delta / self.n_candidates

    @property
    def has_bad_rows(self) -> bool:
        return bool(self.assumed_contamination or self.n_bad)

    def is_averaged(self, measurement: Measurement) -> bool:
        """Return whether the target is a prediction that averages over these draws."""
        return self.target == "predict" and measurement.predictor != "single"

    def on_clean_rows(self, bound: float) -> float:
        return bound / (1 - (self.assumed_contamination or 0))

    @property
    def is_bounded(self) -> bool:
        return self.method not in MOMENTS

    def check(self, measurement: Measurement) -> None:
        """Raise unless every option is valid, present if needed, and of use."""
        check_number("delta", self.delta, 0, 1)
        finite = FINITE_METHODS if measurement.prior_masses is not None else ()
        check_choice("method", self.method, (*BOUNDED_METHODS, *MOMENTS, *finite))
        check_choice("target", self.target, ("draws", "predict"))
        check_count("n_candidates", self.n_candidates)
        if self.method in MOMENTS and self.has_levels:
            raise ValueError(
                f"method={self.method!r} bounds the unclipped loss, which nothing limits on a "
                "level or a gap that training never saw, and this table's were learned from the "
                f"rows. Use a method among {BOUNDED_METHODS}."
            )
        self._check_moments()
        self._check_bad_rows()
        if self.method == "tandem" and (
            "tandem" not in measurement.readings or self.target != "predict"
        ):
            raise ValueError(
                "method='tandem' bounds the error of a vote of classifiers, so it needs a voting "
                "classifier and target='predict'."
            )
        if self.method == "tandem" and measurement.single is not None:
            raise ValueError(
                "method='tandem' bounds a vote, and with predict_with='draw' one member predicts. "
                "Use target='predict' with the default method."
            )
        if self.subgroup is not None:
            self.refuse_bad_rows("A subgroup")
        if self.disagreement is not None:
            self._check_unlabeled(measurement)

    def refuse_bad_rows(self, subject: str) -> None:
        if self.has_bad_rows:
            raise ValueError(
                f"{subject} cannot be certified with assumed_contamination or n_bad, because bad "
                "rows may swamp a small part of the data. They apply to the default metric, "
                "'brier' and 'error_quantile', on all rows."
            )

    def require_plain(self, subject: str) -> None:
        """Raise unless a bounded method is asked for, with no unlabelled rows."""
        if self.method not in BOUNDED_METHODS:
            raise ValueError(
                f"{subject} needs a method among {BOUNDED_METHODS}; got {self.method!r}."
            )
        if self.disagreement is not None:
            raise ValueError(
                f"{subject} cannot use X_unlabeled, which serves the default metric alone. For a "
                "tight bound on predict, fit with predict_with='draw'."
            )

    def _check_moments(self) -> None:
        given = [
            name for name in ("sigma", "second_moment", "kurtosis") if vars(self)[name] is not None
        ]
        accepted = MOMENTS.get(self.method, ())
        for name in given:
            if name not in accepted:
                raise ValueError(f"method={self.method!r} cannot use {name}.")
            check_number(
                name,
                vars(self)[name],
                int(name == "kurtosis"),
                ends="[)" if name == "kurtosis" else "()",
            )
        if accepted and len(given) != 1:
            wanted = (
                accepted[0] if len(accepted) == 1 else f"exactly one of {' and '.join(accepted)}"
            )
            raise ValueError(
                f"method={self.method!r} needs {wanted}, as an assumption about the loss that does "
                "not come from the training rows."
            )

    def _check_bad_rows(self) -> None:
        if self.assumed_contamination is not None:
            check_number("assumed_contamination", self.assumed_contamination, 0, 1, ends="[)")
        if self.n_bad is None or check_count("n_bad", self.n_bad, 0) == 0:
            return
        if self.assumed_contamination:
            raise ValueError("Give assumed_contamination or n_bad, not both.")
        if self.method in _NEED_CLEAN_ROWS:
            raise ValueError(
                f"method={self.method!r} cannot use n_bad: one bad row can move a mean anywhere. "
                "Use 'median_of_means' or 'soft_truncation'."
            )

    def _check_unlabeled(self, measurement: Measurement) -> None:
        if self.target != "predict":
            raise ValueError("X_unlabeled is used only with target='predict'.")
        if measurement.predictor == "single" or measurement.single is not None:
            raise ValueError(
                "With rule='occam' or predict_with='draw', predict is one model with a bound of "
                "its own, so it cannot use X_unlabeled."
            )
        if self.method == "tandem" or not self.is_bounded:
            raise ValueError(f"method={self.method!r} cannot use X_unlabeled.")
        if measurement.has_groups or self.subgroup is not None:
            raise ValueError(
                "X_unlabeled cannot be used with groups or a subgroup. For a tight bound on "
                "predict, fit with predict_with='draw'."
            )
