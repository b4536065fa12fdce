"""What must be true for a guarantee to hold, in words."""

from collections.abc import Iterator

from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._core.options import Options

# Stored estimators hold these keys, so a key must never change. Its sentence may.
_WORDING = {
    "iid": "The rows are independent and identically distributed.",
    "iid_groups": "The groups are independent and identically distributed. The rows of one group "
    "may depend on each other in any way.",
    "subgroups": "The rule that puts a row in a subgroup was fixed without looking at these rows. "
    "For bounds on several subgroups to hold together, count them in n_candidates.",
    "no_earlier_step": "No step before {0} was fitted on these rows.",
    "known_lists": "The list of {0} was known in advance.",
    "weights": "Weights shaped the posterior only: the bound is on the unweighted risk, and a "
    "row's sample weight depends on no other row.",
    "members": "Each member predicts a row from that row alone, and saw none of the certified "
    "rows.",
    "features": "features transforms a row from that row alone, and knows only what its fit on "
    "the anchor rows taught it. No check can prove this.",
    "new_levels": "The bound does not cover a row with a level that training never saw, or with a "
    "gap in a column that had none. Such a row counts as no loss.",
    "new_gaps": "The bound does not cover a row with a gap, since training saw none.",
    "period": "New rows have dates like those of the training rows: {0}. Nothing is said about "
    "earlier or later dates.",
    "exposure": "New rows have exposures like those of the training rows: {0}.",
    "censored": "New rows are censored as the training rows were. A censored row counts as no "
    "error if the prediction lies beyond its limit, and otherwise by the distance to that limit. "
    "Its real error may be larger.",
    "spellings": "These labels are other spellings of a class, and not classes of their own: {0}.",
    "dropped_level": "The category that {0} drops was known in advance.",
    "curve": "func, p0, bounds and any prior were fixed without looking at these rows: a p0 taken "
    "from y is not. func acts on each row and each set of parameters on its own, and where it is "
    "not finite its loss is the largest.",
    "fitted_elsewhere": "A frozen model, fitted beforehand, saw none of these rows: {0}.",
    "unprobed": "The function of {0} could not be run on made-up rows, so nothing has checked that "
    "it acts row by row.",
    "empty_columns": "The columns that {0} found empty were known in advance.",
    "row_wise": "The function of {0} acts row by row, and was fixed without looking at these rows, "
    "as was every model, table and number that it reads. No check can prove this.",
    "inverse": "In {0}, inverse_func acts row by row, and func undoes it at every value that the "
    "model predicts. Errors are measured before inverse_func is applied.",
    "fixed_threshold": "The wrapper's threshold was fixed without looking at these rows or at the "
    "model fitted on them, or was chosen from candidates that were, and that are counted here.",
    "categories": "The categories that {0} found were known in advance. The bound says nothing "
    "about rows of any other category.",
    "sparse_output": "Whether {0} gives sparse output was known in advance.",
    "candidates": "This fit was chosen from {0} candidates fixed in advance. The probability "
    "averages over their seeds as well as the rows.",
    "fixed_settings": "The settings, the seed included, were fixed without looking at these rows. "
    "The probability averages over the seed as well as the rows.",
    "subgaussian": "Each draw's loss is sub-Gaussian with parameter {0:g}.",
    "sd": "Each draw's loss is of sd at most {0:g}.",
    "second_moment": "Each draw's loss has a second moment of at most {0:g}.",
    "kurtosis": "Each draw's loss has a finite second moment, of at most {0:g} times its squared "
    "mean.",
    "kurtosis_of_errors": "A kurtosis of {0:g} holds only for error rates from 1/{0:g} up, so no "
    "smaller one is claimed.",
    "moments_of_groups": "The loss in that assumption is a group's mean over its rows.",
    "moments_in_subgroup": "That assumption must hold within the subgroup, on its rows alone.",
    "contamination": "Each row is an outlier with probability at most {0:g}, and the bound is on "
    "clean data. Any moment assumed here includes the outliers.",
    "replaced_rows": "At most {0} rows were replaced, and the bound is on clean data.",
    "spoiled_groups": "Each group is spoiled with probability at most {0:g}, and the bound is on "
    "clean groups. Any moment assumed here includes the spoiled ones.",
    "replaced_groups": "At most {0} groups were replaced, and the bound is on clean groups.",
    "blind_adversary": "The bad rows were made without seeing the good ones. Against an adversary "
    "who saw them, only anchor_fraction=0 gives a guarantee.",
    "unlabeled": "X_unlabeled is a fresh sample from the same distribution, unseen by the fit.",
    "clean_unlabeled": "X_unlabeled is a fresh sample from clean data, with no replaced row, "
    "unseen by the fit.",
}
_SCOPES = {
    "period": "for dates like those in training ({0})",
    "exposure": "for exposures like those in training ({0})",
    "censored": "counting on a censored row only the error that its limit proves",
    "spellings": "taking {0} for another spelling of a class",
    "weights": "with weights ignored",
}


def scope_of(assumed: list[Assumption]) -> tuple[str, ...]:
    """Return the clauses without which the first sentence would mislead."""
    return tuple(_SCOPES[a.kind].format(a.subject) for a in assumed if a.kind in _SCOPES)


def in_words(assumption: Assumption) -> str:
    return _WORDING[assumption.kind].format(assumption.subject)


def all_assumptions(measurement: Measurement, options: Options) -> Iterator[Assumption]:
    yield from measurement.assumptions
    if options.n_candidates > 1:
        yield Assumption("candidates", options.n_candidates)
    else:
        yield Assumption("fixed_settings")
    if options.sigma is not None:
        yield Assumption("subgaussian" if options.method == "subgaussian" else "sd", options.sigma)
    if options.second_moment is not None:
        yield Assumption("second_moment", options.second_moment)
    if options.kurtosis is not None:
        kind = "kurtosis_of_errors" if measurement.quantity.clip is None else "kurtosis"
        yield Assumption(kind, options.kurtosis)
    if not options.is_bounded and measurement.has_groups:
        yield Assumption("moments_of_groups")
    if not options.is_bounded and options.subgroup is not None:
        yield Assumption("moments_in_subgroup")
    if options.assumed_contamination:
        yield Assumption(
            "spoiled_groups" if measurement.has_groups else "contamination",
            options.assumed_contamination,
        )
    if options.n_bad:
        yield Assumption(
            "replaced_groups" if measurement.has_groups else "replaced_rows", options.n_bad
        )
        if measurement.has_learned_anchor:
            yield Assumption("blind_adversary")
    if options.subgroup is not None:
        yield Assumption("subgroups")
    if options.disagreement is not None:
        yield Assumption("clean_unlabeled" if options.n_bad else "unlabeled")
    yield from options.further
