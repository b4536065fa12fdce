"""What the two voting estimators share."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import (
    Bunch,
    Tags,
    check_consistent_length,
)
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skpacbayes._certificates.issue import with_weighted_loss
from skpacbayes._checks import check_choice, check_number
from skpacbayes._core.measurement import Assumption, Measurement, Terms, base_assumptions
from skpacbayes._core.quantity import MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.features import seeded_clone
from skpacbayes._estimators.inputs import read_X, sample_weights
from skpacbayes._estimators.parameters import check_jobs, check_one_draw, check_risk
from skpacbayes._estimators.parts import absorbs_nan, input_tags, is_dropped
from skpacbayes._estimators.voting_members import (
    LEAST_PILOT_ROWS,
    Route,
    Training,
    asks_for_groups,
    check_metadata,
    check_prior,
    default_members,
    find_routes,
    fit_given,
    fit_weighted,
    given_members,
    member_routing,
    named_members,
)
from skpacbayes._families.classes import Classes
from skpacbayes._families.family import Family
from skpacbayes._families.real import Real
from skpacbayes._features.frames import take_rows
from skpacbayes._models.finite import FiniteClass, FiniteModel, Weighing, weigh
from skpacbayes._quantities.catalogue import choose_stake
from skpacbayes._types import Array

_Self = TypeVar("_Self", bound="GibbsVoting")
_ANCHOR_FRACTION = 0.5  # the members do all their learning there
_PILOT_STRIDE = 4  # the pilot that sets the stake is tested on every fourth anchor row
_TYPICAL_KL = 0.8
_EVEN_SHARES = (np.arange(64) + 0.5) / 64  # at which members are picked to stand for the weights


class GibbsVoting(CertifiedEstimator):
    """A Gibbs posterior over finitely many fitted models."""

    estimators: Any
    rule: str
    risk: Any
    gamma: float | str
    temperature: float
    prior_masses: Any
    anchor_fraction: float | str
    predict_with: str
    n_jobs: int | None
    random_state: Any
    _member_: int | None  # the one that predicts, if one does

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
    def _learn_terms(self, anchor: Rows) -> Terms:
        """Fix the certified loss, given the fitted members, and the anchor's y and groups."""

    def _trusted(self, anchor: Training, template: Any, rng: np.random.Generator) -> Training:
        """Return the anchor rows on which to fit the default members."""
        return anchor

    def __sklearn_tags__(self) -> Tags:
        tags, members = super().__sklearn_tags__(), self._kept().values()
        tags.input_tags.sparse = all(input_tags(member).sparse for member in members)
        tags.input_tags.allow_nan = all(map(absorbs_nan, members))
        return tags

    def _members(self) -> dict[str, Any]:
        """Return the members that the user gave, unfitted, by name."""
        # The last is a keyword of MetadataRouter.add.
        return named_members(self.estimators, [*super().get_params(deep=False), "method_mapping"])

    def _kept(self) -> dict[str, Any]:
        return {name: member for name, member in self._members().items() if not is_dropped(member)}

    @property
    def _family(self) -> Family:
        return Classes(len(self.classes_)) if hasattr(self, "classes_") else Real()

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, and "drop" for those that were dropped."""
        check_is_fitted(self)
        kept = self._kept_at_fit_  # empty for default members, which have no names
        if sum(kept.values()) != len(self.estimators_):
            return Bunch(**named_members(self.estimators_))
        fitted = iter(self.estimators_)
        return Bunch(**{name: next(fitted) if kept[name] else "drop" for name in kept})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, also each member and its ``name__parameter``."""
        params = super().get_params(deep=deep)
        for name, member in self._members().items() if deep else ():
            params[name] = member
            if hasattr(member, "get_params") and not isinstance(member, type):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self: _Self, **params: Any) -> _Self:
        """Set parameters. A member's name replaces it, and ``name__parameter`` alters it."""
        self.estimators = params.pop("estimators", self.estimators)
        members = self._members()
        if members.keys() & params.keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in members.items()]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router from `fit` to the `fit` of each member given in `estimators`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        routings = {name: member_routing(member) for name, member in self._kept().items()}
        return router.add(method_mapping=mapping, **routings)

    @available_if(lambda vote: bool(vote._members()))
    def _sk_visual_block_(self) -> Any:
        # The class of a diagram's blocks is private, so scikit-learn's own vote makes this one.
        return VotingRegressor(list(self._members().items()))._sk_visual_block_()

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        subgroups: ArrayLike | None = None,
        **metadata: Any,
    ) -> _Self:
        """Fit the members on the anchor rows, then weigh and certify them on the others.

        If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            Weights shape the posterior. Certificates stay about the unweighted risk.
        groups, subgroups : array-like of shape (n_rows,), default=None
            As in `GibbsRegressor.fit`. Members that request `groups` get them too.
        **metadata : number, string or array-like of length n_rows
            With scikit-learn's metadata routing on, for the members that request it. They get the
            entries of the anchor rows alone.

        Returns
        -------
        self
        """
        return self._fit_or_stay(
            X, y, sample_weight, groups=groups, subgroups=subgroups, **metadata
        )

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, *, groups: Any, subgroups: Any, **metadata: Any
    ) -> None:
        y = self._learn_targets(y)
        weighing, is_default = self._weighing(), self.estimators is None
        templates = default_members(self, X) if is_default else given_members(self.estimators)
        prior = check_prior(self.prior_masses, list(self._members().values()) or templates)
        fraction = self._fraction(templates)
        self._kept_at_fit_ = {name: not is_dropped(each) for name, each in self._members().items()}
        weights = sample_weights(sample_weight, y)
        is_weighted = self._check_weights(self._row_weights(y, weights), weighing.risk)
        X = read_X(self, X, "numbers and gaps" if is_default else "as given", reset=True)
        check_consistent_length(X, y)
        ships_one_draw = check_one_draw(self)
        if groups is not None and asks_for_groups(self._kept()):
            metadata["groups"] = groups
        routes = find_routes(self, self._kept(), metadata, sample_weight)
        check_metadata(metadata, len(y))
        self._needs_dense_ = is_default and not sparse.issparse(X)
        rows = Rows.of(X, self._encode(y), weights, self._family)
        rows, (anchor, certified), (member_rng, draw_rng) = self._split(
            rows, groups, subgroups, fraction
        )

        self.estimators_ = [
            member if isinstance(member, FrozenEstimator) else seeded_clone(member, member_rng)
            for member in templates
        ]
        if len(anchor):
            training = self._training(Training(X, y, weights, metadata).take(anchor))
            trusted = self._trusted(training, templates[0], member_rng) if is_default else training
            self.estimators_ = self._fit_members(trusted, routes)
        bare = rows.with_columns(np.empty((len(y), 0)))
        terms = self._learn_terms(bare.take(anchor).detached())
        if is_default and len(trusted.y) >= LEAST_PILOT_ROWS and groups is None:
            pilot = seeded_clone(templates[0], member_rng)
            terms = replace(
                terms, stake=self._stake(pilot, trusted, terms.quantity, len(certified))
            )
        if self.rule == "occam":
            terms = replace(terms, predictor="single")

        assumptions = base_assumptions(bare, is_weighted=is_weighted)
        if not is_default:
            assumptions += (Assumption("members"),)
        row_weights = self._row_weights(y[certified], weights[certified])
        rows = bare.take(certified).with_columns(self._measure(X, certified))
        members = FiniteClass(replace(rows, weights=row_weights), prior, terms, assumptions)
        self.weights_, self.gamma_ = weigh(members, weighing)
        self._member_ = None
        if ships_one_draw:
            self._member_ = int(draw_rng.choice(len(prior), p=self.weights_))
        self._measurement_ = members.measurement(self.weights_, self._member_)
        if np.ptp(weights):
            # The heavy rows may all be anchor rows, on which the members flatter themselves.
            draws = np.searchsorted(self.weights_.cumsum(), _EVEN_SHARES)
            for some in (rows, bare.with_columns(self._measure(X, bare.index))):
                self._measurement_ = with_weighted_loss(
                    self._measurement_, FiniteModel(), draws, some
                )

    def _weighing(self) -> Weighing:
        return Weighing(
            rule=check_choice("rule", self.rule, ("gibbs", "occam")),
            risk=check_risk(self.risk),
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
        risk._check(len(weights), is_weighted=bool(np.ptp(weights)))
        return bool(np.ptp(weights))

    def _fit_members(self, training: Training, routes: dict[str, Route]) -> list[Any]:
        run = Parallel(check_jobs(self.n_jobs), prefer="threads")
        if self.estimators is None:
            return run(delayed(fit_weighted)(member, training) for member in self.estimators_)
        return run(
            delayed(fit_given)(member, training, routes.get(name, Route()))
            for name, member in zip(self._kept(), self.estimators_, strict=True)
        )

    def _training(self, anchor: Training) -> Training:
        weights = self._row_weights(anchor.y, anchor.weights)
        if not weights.any():
            raise ValueError(
                f"All {len(weights)} anchor rows have a weight of zero, so no member can be "
                "fitted. Drop the rows of weight zero, or raise anchor_fraction."
            )
        return replace(anchor, weights=weights).take(np.flatnonzero(weights))

    def _stake(self, pilot: Any, training: Training, loss: MeanLoss, n_certified: int) -> float:
        is_held = np.arange(len(training.y)) % _PILOT_STRIDE == 0
        held = training.take(np.flatnonzero(is_held))
        fit_weighted(pilot, training.take(np.flatnonzero(~is_held)))
        predictions = self._predict_member(pilot, held.X)[:, None]
        rows = Rows.of(predictions, self._encode(held.y), None, self._family)
        losses = loss.losses(FiniteModel().scorer(np.arange(1), rows).scores(slice(None)), rows)
        return choose_stake(losses, rows, n_certified, _TYPICAL_KL)

    def _measure(self, X: Any, rows: Array) -> Array:
        """Return every member's predictions along axis 1, each from its own copy of the rows."""
        if not len(rows):
            return np.empty((0, len(self.estimators_)))

        def predict(member: Any) -> Array:
            predictions = self._predict_member(member, take_rows(X, rows))
            check_consistent_length(predictions, rows)
            return predictions

        run = Parallel(check_jobs(self.n_jobs), require="sharedmem")
        return np.stack(run(delayed(predict)(member) for member in self.estimators_), axis=1)

    def _predict_member(self, member: Any, X: Any) -> Array:
        """Return a member's columns of a `FiniteModel`. X may be overwritten."""
        predictions = np.asarray(member.predict(X))
        try:
            return self._encode(predictions[:, 0] if predictions.shape[1:] == (1,) else predictions)
        except ValueError as error:
            raise ValueError(f"The predictions of {member!r} are not a valid y: {error}") from error

    def _predictions(self, X: Any, members: Any) -> Iterator[Array]:
        """Yield the predictions of the members at the positions `members`, one at a time."""
        is_default = self.estimators is None
        X = read_X(self, X, "numbers and gaps" if is_default else "as given", reset=False)
        if self._needs_dense_ and sparse.issparse(X):
            X = X.toarray()  # the members' scaler would skip its centring
        return Parallel(self.n_jobs, require="sharedmem", return_as="generator")(
            # A member with copy=False writes to its input.
            delayed(self._predict_member)(self.estimators_[member], copy.deepcopy(X))
            for member in members
        )

    def _weighted_predictions(self, X: Any) -> Iterator[tuple[float, Array]]:
        check_is_fitted(self)
        if self._member_ is not None:
            return zip([1.0], self._predictions(X, [self._member_]), strict=True)
        kept = np.flatnonzero(self.weights_)
        return zip(self.weights_[kept], self._predictions(X, kept), strict=True)

    def _all_predictions(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.stack(list(self._predictions(X, range(len(self.estimators_)))))

    def _measurement(self) -> Measurement:
        return self._measurement_
