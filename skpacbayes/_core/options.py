"""The options of a certificate, and which of them each method takes."""

from dataclasses import dataclass

from skpacbayes._checks import check_choice, check_count, check_number
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.evidence import Evidence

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
class Options:
    """The keywords of ``certificate``; `has_unlabeled` stands for ``X_unlabeled``.

    `further` are the assumptions that `certify` makes about what surrounds the estimator.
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
    has_unlabeled: bool = False
    further: tuple[Assumption, ...] = ()

    @property
    def is_bounded(self) -> bool:
        return self.method not in MOMENTS

    def check(self, evidence: Evidence) -> None:
        """Raise unless every option is valid, present if needed, and of use."""
        check_number("delta", self.delta, 0, 1)
        finite = FINITE_METHODS if evidence.prior_masses is not None else ()
        check_choice("method", self.method, (*BOUNDED_METHODS, *MOMENTS, *finite))
        check_choice("target", self.target, ("draws", "predict"))
        check_count("n_candidates", self.n_candidates)
        self._check_moments()
        self._check_bad_rows()
        if self.method == "tandem" and (
            "tandem" not in evidence.readings or self.target != "predict"
        ):
            raise ValueError(
                "method='tandem' bounds the error of a vote of classifiers, so it needs a voting "
                "classifier and target='predict'."
            )
        if self.target == "predict":
            self._check_predict(evidence)
        elif self.has_unlabeled:
            raise ValueError("X_unlabeled is used only with target='predict'.")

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

    def _check_predict(self, evidence: Evidence) -> None:
        if self.has_unlabeled and evidence.predictor == "single":
            raise ValueError("rule='occam' predicts with one member, so it cannot use X_unlabeled.")
        if self.has_unlabeled and (self.method == "tandem" or not self.is_bounded):
            raise ValueError(f"method={self.method!r} cannot use X_unlabeled.")
        if evidence.predictor == "probabilities" and not self.is_bounded:
            raise ValueError(
                f"target='predict' on mean probabilities needs a method among {BOUNDED_METHODS}."
            )
        if evidence.quantity.clip is None or evidence.predictor == "single":
            return
        if evidence.quantity.degree is None:
            raise ValueError(
                "target='predict' needs a built-in loss, known to be convex and to obey a triangle "
                f"inequality; got {evidence.quantity.name}."
            )
        if self.is_bounded and not self.has_unlabeled:
            raise ValueError(
                "A capped loss is not convex, so a bound on the draws does not cover their mean. "
                "For target='predict', pass X_unlabeled, or use a method on the unclipped loss: "
                f"{', '.join(MOMENTS)}."
            )
