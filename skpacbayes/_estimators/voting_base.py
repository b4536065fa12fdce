"""What the two voting estimators share."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import (
    Tags,
    _safe_indexing,
    check_consistent_length,
    check_random_state,
    indexable,
)
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_choice, check_number
from skpacbayes._core.assumptions import Assumption, base_assumptions
from skpacbayes._core.evidence import Evidence, Terms, choose_stake
from skpacbayes._core.quantity import Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.split import split_rows
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.copies import warn_if_copied
from skpacbayes._estimators.features import seeded_clone
from skpacbayes._estimators.inputs import check_columns, family_of, sample_weights
from skpacbayes._estimators.parameters import check_jobs, check_risk
from skpacbayes._estimators.voting_members import (
    Training,
    check_prior,
    default_members,
    fit_default,
    fit_given,
    given_members,
)
from skpacbayes._models.finite.model import FiniteModel
from skpacbayes._models.finite.weighing import FiniteClass, Weighing, weigh
from skpacbayes._models.risk import check_takes_weights
from skpacbayes._quantities.error_rate import tandem_errors
from skpacbayes._types import Array
from skpacbayes.risks import MedianOfMeans

_ANCHOR_FRACTION = 0.5  # the members do all their learning there
_PILOT_STRIDE = 4  # the pilot that sets the stake is tested on every fourth anchor row
_LEAST_PILOT_ROWS = 20


class GibbsVoting(CertifiedEstimator):
    """A Gibbs posterior over finitely many fitted models."""

    estimators: Any
    rule: str
    risk: Any
    gamma: float | str
    temperature: float
    prior_masses: Any
    anchor_fraction: float | str
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _learn_targets(self, y: Any) -> Array:
        """Check y, record any classes, and return it as the members are to see it."""

    @abstractmethod
    def _encode(self, values: Any) -> Array:
        """Return y, or a member's predictions, as responses or class codes."""

    @abstractmethod
    def _row_weights(self, y: Array, sample_weight: Array) -> Array:
        """Return the weights of these rows, from these rows alone."""

    @abstractmethod
    def _learn_loss(self, anchor_y: Array) -> Quantity:
        """Fix the certified loss."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        y = self._learn_targets(y)
        weighing, is_default = self._weighing(len(y)), self.estimators is None
        templates = default_members(self, X) if is_default else given_members(self.estimators)
        prior, fraction = check_prior(self.prior_masses, len(templates)), self._fraction(templates)
        weights = sample_weights(sample_weight, y)
        is_weighted = self._check_weights(self._row_weights(y, weights), weighing.risk)
        X = indexable(X)[0]
        check_columns(self, X, reset=True)
        check_consistent_length(X, y)
        self._needs_dense_ = is_default and not sparse.issparse(X)
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        split_rng, member_rng = np.random.default_rng(seed).spawn(2)
        anchor, certified = split_rows(len(y), fraction, split_rng)
        warn_if_copied(X, self._encode(y), anchor, certified)

        self.estimators_ = [
            member if isinstance(member, FrozenEstimator) else seeded_clone(member, member_rng)
            for member in templates
        ]
        stake = None
        if len(anchor):
            training = self._training(_safe_indexing(X, anchor), y[anchor], weights[anchor])
            loss, fit = self._learn_loss(training.y), fit_default if is_default else fit_given
            self.estimators_ = Parallel(check_jobs(self.n_jobs), prefer="threads")(
                delayed(fit)(member, training) for member in self.estimators_
            )
            if is_default and len(training.y) >= _LEAST_PILOT_ROWS:
                pilot = seeded_clone(templates[0], member_rng)
                stake = choose_stake(self._pilot_losses(pilot, training, loss), len(certified))
        else:
            loss = self._learn_loss(y[:0])

        assumptions = base_assumptions(is_classifier=is_classifier(self), is_weighted=is_weighted)
        if not is_default:
            assumptions += (Assumption("members"),)
        predictor = "vote" if is_classifier(self) else "mean"
        readings = {"tandem": tandem_errors} if is_classifier(self) else {}
        predictor = "single" if self.rule == "occam" else predictor
        terms = Terms(loss, predictor, readings, len(anchor) > 0, stake=stake)
        row_weights = self._row_weights(y[certified], weights[certified])
        predictions, encoded = self._measure(X, certified).T, self._encode(y)[certified]
        rows = Rows.of(predictions, encoded, row_weights, family_of(self))
        members = FiniteClass(rows, prior, terms, assumptions)
        self.weights_, self.gamma_ = weigh(members, weighing)
        self._evidence_ = members.evidence(self.weights_)

    def _weighing(self, n_rows: int) -> Weighing:
        risk = check_risk(self.risk)
        n_blocks = risk.n_blocks if isinstance(risk, MedianOfMeans) else "auto"
        if n_blocks != "auto" and int(n_blocks) > n_rows:
            raise ValueError(f"n_blocks={n_blocks} is more than the {n_rows} rows given.")
        return Weighing(
            rule=check_choice("rule", self.rule, ("gibbs", "occam")),
            risk=risk,
            gamma=check_number("gamma", self.gamma, words=("auto", "bound")),
            temperature=check_number("temperature", self.temperature),
        )

    def _fraction(self, templates: list[Any]) -> float:
        fraction = check_number(
            "anchor_fraction", self.anchor_fraction, 0, 1, ends="[)", words=("auto",)
        )
        if fraction == 0 and not all(isinstance(member, FrozenEstimator) for member in templates):
            raise ValueError(
                "anchor_fraction=0 leaves no rows on which to fit the members. It is for models "
                "that were fitted on other rows, each in a sklearn.frozen.FrozenEstimator."
            )
        return _ANCHOR_FRACTION if fraction == "auto" else fraction

    @staticmethod
    def _check_weights(weights: Array, risk: Any) -> bool:
        """Return whether the rows' weights differ."""
        if not weights.any():
            raise ValueError(
                "class_weight and sample_weight together give every row a weight of zero."
            )
        if np.ptp(weights):
            check_takes_weights(risk)
        return bool(np.ptp(weights))

    def _training(self, X: Any, y: Array, sample_weight: Array) -> Training:
        weights = self._row_weights(y, sample_weight)
        if not weights.any():
            raise ValueError(
                f"All {len(y)} anchor rows have a weight of zero, so no member can be fitted. Drop "
                "the rows of weight zero, or raise anchor_fraction."
            )
        return Training(X, y, weights).take(np.flatnonzero(weights))

    def _pilot_losses(self, pilot: Any, training: Training, loss: Quantity) -> Array:
        is_held = np.arange(len(training.y)) % _PILOT_STRIDE == 0
        held = training.take(np.flatnonzero(is_held))
        fit_default(pilot, training.take(np.flatnonzero(~is_held)))
        predictions = self._predict_member(pilot, held.X)[:, None]
        rows = Rows.of(predictions, self._encode(held.y), None, family_of(self))
        return loss.losses(FiniteModel().scorer(np.arange(1), rows).scores(slice(None)), rows.y)

    def _measure(self, X: Any, rows: Array) -> Array:
        """Return every member's predictions, each from its own copy of the rows."""
        if not len(rows):
            return np.empty((len(self.estimators_), 0))

        def predict(member: Any) -> Array:
            predictions = self._predict_member(member, _safe_indexing(X, rows))
            check_consistent_length(predictions, rows)
            return predictions

        run = Parallel(check_jobs(self.n_jobs), prefer="threads")
        return np.stack(run(delayed(predict)(member) for member in self.estimators_))

    def _predict_member(self, member: Any, X: Any) -> Array:
        predictions = np.asarray(member.predict(X))
        try:
            return self._encode(predictions[:, 0] if predictions.shape[1:] == (1,) else predictions)
        except ValueError as error:
            raise ValueError(f"The predictions of {member!r} are not a valid y: {error}") from error

    def _predictions(self, X: Any, members: Any) -> Iterator[Array]:
        """Yield the predictions of the members at the positions `members`, one at a time."""
        # A bare vector has no columns to count: the members say whether they can read it.
        if getattr(X, "ndim", 2) != 1:
            check_columns(self, X, reset=False)
        if self._needs_dense_ and sparse.issparse(X):
            X = X.toarray()  # the members' scaler would skip its centring
        return Parallel(self.n_jobs, require="sharedmem", return_as="generator")(
            # A member with copy=False writes to its input.
            delayed(self._predict_member)(self.estimators_[member], copy.deepcopy(X))
            for member in members
        )

    def _weighted_predictions(self, X: Any) -> Iterator[tuple[float, Array]]:
        check_is_fitted(self)
        kept = np.flatnonzero(self.weights_)
        return zip(self.weights_[kept], self._predictions(X, kept), strict=True)

    def _all_predictions(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.stack(list(self._predictions(X, range(len(self.estimators_)))))

    def _evidence(self) -> Evidence:
        return self._evidence_
