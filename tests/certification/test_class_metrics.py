"""Each bound on a classifier, against a twin computed from its draws on the certified rows."""

import math
from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.metrics import roc_auc_score

from skpacbayes._quantities.class_losses import ClassLosses
from tests.certification.formulas import largest_mean, log_xi, seeger
from tests.certification.twins import DELTA, agrees, fit_case

fitted = cache(fit_case)
LOW = {"threshold": 0.2}
CASES = [
    ("probabilities", {}),
    ("probabilities", LOW),
    ("probabilities", {"threshold": 0.7, "grouped": True}),
    ("probabilities", {"predict_with": "draw", **LOW}),
    ("probabilities", {"n_classes": 3}),
    ("probabilities", {"n_classes": 3, "predict_with": "draw", "grouped": True}),
    ("hard draws", {"threshold": 0.3}),
    ("hard draws", {"n_classes": 3}),
    ("vote", {"threshold": 0.3, "grouped": True}),
    ("vote", {"n_classes": 3}),
    ("vote", {"n_classes": 3, "predict_with": "draw"}),
]
BINNING = 0.02  # a probability's log odds are rounded by up to 1/128, and a Brier score squares it


@pytest.fixture(params=CASES, ids=str)
def case(request):
    return fitted(request.param[0], **request.param[1])


def mistakes(case, target):
    """Return each row's loss, what a row of each class must lose to be missed, and KL."""
    (each, weights, kl), threshold = case.draws(target), case.model.threshold
    is_binary = each.shape[2] == 2
    is_averaged = target == "predict" and case.model.predict_with == "average"
    if is_averaged and not hasattr(case.model, "weights_"):  # a vote counts its members' classes
        needed = [threshold, 1 - threshold] if is_binary else [0.5] * 3
        return 1 - weights @ each[:, np.arange(len(case.y)), case.y], np.array(needed), kl
    said = each[..., 1] > threshold if is_binary else each.argmax(axis=2)
    return weights @ (said != case.y), np.full(each.shape[2], 0.5 if is_averaged else 1), kl


def class_twin(case, target, code, delta=DELTA, among=True):
    losses, needed, kl = mistakes(case, target)
    return min(case.kl_bound(losses, kl, delta, among & (case.y == code)) / needed[code], 1)


def record_of(case, target, **options):
    return case.model.certificate(DELTA, target=target, **{"method": "kl", **options})


def slack_of(case, target):
    is_soft = getattr(case.model, "loss", None) == "log_loss"
    return BINNING * (is_soft and target == "predict" and case.model.predict_with == "average")


@pytest.mark.parametrize("target", ["draws", "predict"])
@pytest.mark.parametrize("site", [None, "south"])
class TestTwins:
    def test_error_rate(self, case, target, site):
        losses, needed, kl = mistakes(case, target)
        if slack_of(case, target):
            losses = losses * needed.min() / needed[case.y]
        twin = case.kl_bound(losses, kl, among=site is None or case.sites == site) / needed.min()
        assert agrees(record_of(case, target, subgroup=site), twin, slack_of(case, target))

    def test_class_error(self, case, target, site):
        record = record_of(case, target, metric="class_error", label=1, subgroup=site)
        among = site is None or case.sites == site
        assert agrees(record, class_twin(case, target, 1, among=among), slack_of(case, target))
        assert record.n_certified == len(set(case.units[among & (case.y == 1)]))

    def test_balanced_error_splits_delta(self, case, target, site):
        codes, among = case.model.classes_, site is None or case.sites == site
        twin = np.mean([class_twin(case, target, k, DELTA / len(codes), among) for k in codes])
        record = record_of(case, target, metric="balanced_error", subgroup=site)
        assert agrees(record, twin, slack_of(case, target))

    def test_brier(self, case, target, site):
        each, weights, kl = case.draws(target)
        halves = weights @ np.square(each - np.eye(each.shape[2])[case.y]).sum(axis=2) / 2
        twin = case.kl_bound(halves, kl, among=site is None or case.sites == site)
        record = record_of(case, target, metric="brier", subgroup=site)
        assert agrees(record, twin * (each.shape[2] - 1), BINNING)


def test_every_row_that_predict_misses_has_the_loss_that_is_charged_for_it(case):
    losses, needed, _ = mistakes(case, "predict")
    missed = case.model.predict(case.X) != case.y
    assert missed.any()
    assert np.all(losses[missed] >= needed[case.y[missed]] - 1e-12)


def test_a_factor_of_two_at_a_low_threshold_is_caught(monkeypatch):
    case = fitted("probabilities", threshold=0.002)
    missed = np.mean(case.model.predict(case.X)[case.y == 0])
    options = {"target": "predict", "metric": "class_error", "label": 0}
    assert case.model.bound(**options) > missed
    monkeypatch.setattr(ClassLosses, "least_soft_errors", lambda self: np.full(2, 0.5))
    assert case.model.bound(**options) < missed


def test_betting_on_the_brier_score_with_candidates_and_bad_rows():
    case = fitted("probabilities")
    (each, _, kl), n = case.draws(), len(case.y)
    losses = np.sort(np.square(each[..., 1] - case.y), axis=None)
    losses[: 9 * len(each)] = 1
    budget = (kl + log_xi(n) + math.log(4 / DELTA)) / n
    twin = minimize_scalar(
        lambda eta: -np.expm1(np.log1p(-eta * losses).mean() - budget) / eta, bounds=(1e-6, 1)
    ).fun
    record = case.model.certificate(DELTA, metric="brier", n_bad=9, n_candidates=4)
    assert agrees(record, twin, BINNING)


@pytest.mark.parametrize(("target", "site"), [("draws", None), ("predict", "north")])
def test_auc_counts_the_smaller_class(target, site):
    case = fitted("probabilities", predict_with="draw", **LOW)
    (each, weights, kl), among = case.draws(target), (site is None) | (case.sites == site)
    auc = weights @ [roc_auc_score(case.y[among], draw[among, 1]) for draw in each]
    record = case.model.certificate(DELTA, metric="auc", target=target, subgroup=site)
    assert record.empirical == pytest.approx(auc, abs=0.002)  # it samples the pairs
    n = np.bincount(case.y[among]).min()
    assert 1 - record.value == pytest.approx(seeger(1 - record.empirical, kl, n, DELTA))


def test_tandem_at_a_threshold_in_groups():
    case = fitted("vote", threshold=0.45, grouped=True)
    losses, _, kl = mistakes(case, "draws")
    twin = 4 * case.kl_bound(losses**2, 2 * kl)  # the threshold acts on each member
    assert agrees(case.model.certificate(DELTA, method="tandem"), twin)


def test_tandem_under_occams_rule():
    case = fitted("vote", rule="occam")
    draws = case.model.certificate(DELTA)
    twin = 4 * seeger(draws.empirical, 2 * draws.kl, draws.n_certified, DELTA)
    assert agrees(case.model.certificate(DELTA, method="tandem"), twin)


@pytest.mark.parametrize(
    ("name", "settings", "share"),
    [("probabilities", LOW, 1 / 4), ("hard draws", {"threshold": 0.3}, 1 / 2)],
)
def test_unlabelled_rows_are_compared_with_the_thresholded_predict(name, settings, share, rng):
    case, fresh = fitted(name, **settings), rng.normal(size=(1500, 2))
    said = case.model.predict_draws(fresh)[..., 1] > case.model.threshold
    gap = largest_mean(np.mean(said != case.model.predict(fresh)), -math.log(share * DELTA) / 1500)
    losses, _, kl = mistakes(case, "draws")
    twin = case.kl_bound(losses, kl, DELTA / 2) + gap
    assert agrees(record_of(case, "predict", X_unlabeled=fresh), twin)


def test_the_baselines_are_those_of_the_best_constant():
    case = fitted("probabilities", **LOW)
    share, said = case.y.mean(), case.model.predict(case.X).mean()
    assert case.model.certificate().baseline == pytest.approx(share)
    assert case.model.certificate(metric="brier").baseline == pytest.approx(share * (1 - share))
    record = case.model.certificate(metric="class_error", label=1)
    assert record.baseline == pytest.approx(1 - said, abs=0.003)
    assert record.informative
