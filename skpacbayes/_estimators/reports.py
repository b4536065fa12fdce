"""A fitted posterior under its parameters' names: as a table, and for ArviZ."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skpacbayes._certificates.record import Certificate
from skpacbayes._checks import check_number
from skpacbayes._features.table import Table
from skpacbayes._render import Block, Grid, Rendered, Verbatim
from skpacbayes._storage import Stored
from skpacbayes._types import Array
from skpacbayes._version import __version__

SHORT_CHAIN = "may be longer: raise n_steps"
_CREDIT = {"inference_library": "skpacbayes", "inference_library_version": __version__}
_DIGITS = (4, 15)
_LEVELS = "Random intercepts. The spread of each column's levels:"


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored, Rendered):
    """Coefficients, sampler diagnostics and the certificate. Print it, or call `to_frame`.

    Attributes
    ----------
    title : str
    labels : dict of lists
        Each row's "feature" and, with more than two classes, its "class"; or its "parameter".
    values : ndarray of shape (n_rows, 4)
        The mean, the sd, and the interval's lower and upper ends.
    level : float
    diagnostics : dict
    certificate : Certificate or None
    refusal : str or None
        Why there is no certificate.
    suspects : str or None
        How many training rows the fit distrusts, and why. None if it did not look.
    ratios : ndarray of shape (n_rows, 3) or None
        With a log or a logit link: the exponentials of the mean and of the interval's ends. Each is
        the factor by which one more unit of a feature multiplies the rate, the time or the odds.
        The intercept's is their base value, and a cut-point or a scale has NaN.
    ratio_name : str or None
        "rate ratio", "time ratio" or "odds ratio".
    relevance : ndarray of shape (n_rows,) or None
        With ``prior="sparse"``: the probability that each row's column matters. A category's levels
        share one, and the intercept has NaN.
    level_sds : dict
        For each category with a random intercept, the sd of its levels' effects on the score.
    notes : tuple of str
        How to read the table and, for a curve, what the fit warned of.
    printed : ndarray of bool of shape (n_rows,), or None
        The rows that are printed, if not all. `to_frame` has every row.
    """

    title: str
    labels: dict[str, list[Any]]
    values: Array
    level: float
    diagnostics: dict[str, float]
    certificate: Certificate | None
    refusal: str | None
    suspects: str | None
    ratios: Array | None
    ratio_name: str | None
    relevance: Array | None
    level_sds: dict[str, float]
    notes: tuple[str, ...]
    printed: Array | None

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame with the columns mean, sd, lower and upper.

        Any `ratios` follow, under names such as rate_ratio, rate_ratio_lower and rate_ratio_upper.
        Any `relevance` is the column probability.
        """
        import pandas as pd

        table = pd.DataFrame(self.values, columns=["mean", "sd", "lower", "upper"], copy=True)
        if self.ratios is not None:
            name = str(self.ratio_name).replace(" ", "_")
            table[[name, f"{name}_lower", f"{name}_upper"]] = self.ratios
        if self.relevance is not None:
            table["probability"] = self.relevance
        return table.assign(**self.labels).set_index(list(self.labels))

    def _blocks(self) -> list[Block]:
        rows = self._cells()
        table = Grid(rows, n_numbers=len(rows[0]) - len(self.labels))
        return [Verbatim(self.title), table, Verbatim(self._footer())]

    def _cells(self) -> list[list[str]]:
        ends = [f"{50 + side * self.level:.10g}%" for side in (-50, 50)]
        rows = [[*self.labels, "mean", "sd", *ends]]
        for *names, (mean, sd, lower, upper) in zip(
            *self.labels.values(), self.values.tolist(), strict=True
        ):
            # Enough digits to tell the interval's ends apart.
            needed = math.ceil(math.log10(abs(mean) / sd)) + 2 if mean and sd else 0
            digits = min(max(needed, _DIGITS[0]), _DIGITS[1])
            middle, *ends = (f"{value:.{digits}g}" for value in (mean, lower, upper))
            rows.append([*map(str, names), middle, f"{sd:.3g}", *ends])
        if self.ratios is not None:
            added = [[str(self.ratio_name), *(f"ratio {end}" for end in rows[0][-2:])]]
            added += [_ratio_cells(*each) for each in self.ratios.tolist()]
            rows = [row + more for row, more in zip(rows, added, strict=True)]
        if self.relevance is not None:
            chances = ["" if math.isnan(p) else f"{p:.3f}" for p in self.relevance]
            rows = [[*row, p] for row, p in zip(rows, ["probability", *chances], strict=True)]
        return rows if self.printed is None else list(compress(rows, [True, *self.printed]))

    def _footer(self) -> str:
        width = max(map(len, self.diagnostics))
        lines = [f"  {name:<{width}}  {value:.6g}" for name, value in self.diagnostics.items()]
        verdict = str(self.certificate or f"There is none. {self.refusal}")
        suspects = [self.suspects, ""] if self.suspects else []
        notes = [line for note in self.notes for line in (note, "")]
        if self.level_sds:
            sds = [f"  {name}: sd {sd:.3g}" for name, sd in self.level_sds.items()]
            notes += [_LEVELS, *sds, ""]
        return "\n".join([*suspects, *notes, "Sampler", *lines, "", "Certificate", verdict])


def _ratio_cells(ratio: float, lower: float, upper: float) -> list[str]:
    """A column in small units has a ratio near 1, whose ends differ only in late digits."""
    needed = math.ceil(math.log10(ratio / (upper - lower))) + 2 if 0 < lower < upper < 1e300 else 0
    digits = min(max(needed, _DIGITS[0]), _DIGITS[1])
    return ["" if math.isnan(value) else f"{value:.{digits}g}" for value in (ratio, lower, upper)]


def feature_names(estimator: Any, width: int | None = None) -> list[str]:
    """Return a name for each column in which the model is linear."""
    width = width or len(estimator.posterior_._scaling.x_center)
    if estimator.features_ is None:
        names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(width)])
    else:
        try:
            names = estimator.features_.get_feature_names_out()
        except AttributeError:  # not every transformer names its output
            names = [f"feature{j}" for j in range(width)]
    return [str(name) for name in names]


def labelled_draws(estimator: Any) -> tuple[dict[str, list[Any]], Array]:
    """Return the parameters' labels, and their draws as (n_draws, n_parameters).

    Each class's intercept, if one was fitted, follows its coefficients.
    """
    check_is_fitted(estimator)
    if hasattr(estimator, "param_names_"):
        return {"parameter": list(estimator.param_names_)}, estimator.posterior_.params
    posterior, names = estimator.posterior_, feature_names(estimator)
    draws = posterior.coef
    constants = estimator._constants()
    shaped = [each.reshape(*draws.shape[:-1], 1) for each in constants.values()]
    draws = np.concatenate([draws, *shaped], axis=-1)
    names += [f"({name})" if name in names else name for name in constants]
    labels: dict[str, list[Any]] = {"feature": names}
    if len(classes := _classes(estimator)) > 2:
        labels = {"class": [c for c in classes for _ in names], "feature": names * len(classes)}
    return labels, draws.reshape(len(draws), -1)


def summary(estimator: Any, level: float = 0.9, delta: float = 0.05) -> Summary:
    """Return what ``estimator.summary`` documents."""
    level, delta = check_number("level", level, 0, 1), check_number("delta", delta, 0, 1)
    labels, draws = labelled_draws(estimator)
    stretched, widened = (labelled_draws(estimator._for_intervals(at))[1] for at in (None, level))
    ends = np.quantile(widened, [0.5 - level / 2, 0.5 + level / 2], axis=0)
    title, certificate, refusal = type(estimator).__name__, None, None
    try:
        certificate = estimator.certificate(delta)
    except ValueError as error:
        refusal = str(error)
    if len(classes := _classes(estimator)) == 2:
        title += f", class {classes[1]!r} against {classes[0]!r}"
    ratios, ratio_name = None, None if "parameter" in labels else estimator._family.ratio_name
    if ratio_name:
        with np.errstate(over="ignore"):
            ratios = np.exp(np.column_stack([draws.mean(axis=0), *ends]))
        is_cut = hasattr(estimator, "cut_points_")
        ratios[estimator.posterior_._scaling.n_linear - is_cut :] = np.nan
    kind = "credible" if estimator._fit_.sandwich is None else "sandwich"
    return Summary(
        title=f"{title}: posterior with {100 * level:.10g}% {kind} intervals",
        labels=labels,
        values=np.column_stack([draws.mean(axis=0), stretched.std(axis=0), *ends]),
        level=level,
        diagnostics=_diagnostics(estimator),
        certificate=certificate,
        refusal=refusal,
        suspects=str(report) if (report := estimator._fit_.suspect_report) else None,
        ratios=ratios,
        ratio_name=ratio_name,
        **_about_blocks(estimator),
    )


def _about_blocks(estimator: Any) -> dict[str, Any]:
    """Describe the prior's blocks, and keep the columns that nobody typed out of print."""
    table, scaling = getattr(estimator, "features_", None), estimator.posterior_._scaling
    found: dict[str, Any] = {"relevance": None, "level_sds": {}, "notes": (), "printed": None}
    if scaling is not None and scaling.relevance is not None:
        found["relevance"] = scaling.by_parameter(scaling.relevance, np.nan, np.nan)
    if not isinstance(table, Table):
        return found
    layout, found["level_sds"] = table.layout(), table.level_sds(estimator.posterior_.coef)
    if not (is_printed := layout.is_own & ~layout.is_reference).all():
        found["printed"] = scaling.by_parameter(is_printed, True, True)
    if references := [f"  {reference}" for reference in table.reference_names]:
        found["notes"] = ("\n".join(["Each level is set against a reference:", *references]),)
    if layout.has_dictionary:
        found["notes"] += (
            f"The model also has {np.sum(~layout.is_own)} columns of curves and interactions, "
            "which to_frame() lists. They carry part of each column's effect, so a coefficient "
            "above is not the whole effect. To see that, use skpacbayes.plotting.EffectDisplay.",
        )
    return found


def to_arviz(estimator: Any) -> Any:
    """Return what ``estimator.to_arviz`` documents."""
    check_is_fitted(estimator)
    import arviz
    import xarray

    posterior, diagnostics = estimator.posterior_, estimator.posterior_.diagnostics
    is_curve = hasattr(estimator, "param_names_")
    label, kinds = (_curve_dataset, ["params"]) if is_curve else (_dataset, ["coef", "intercept"])
    runs = [
        np.array([getattr(posterior, kind), *diagnostics.get(f"rerun_{kind}", ())])
        for kind in kinds
    ]
    draws = label(estimator, *runs)
    datasets = {"posterior": draws}
    if "emcee_acceptance" in diagnostics:
        walkers = label(estimator, *(diagnostics[f"emcee_{kind}"] for kind in kinds))
        datasets = {"posterior": walkers, "sealed": draws}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def _dataset(estimator: Any, coef: Array, intercept: Array) -> Any:
    """Label arrays whose leading axes are (chain, draw)."""
    import xarray

    coords: dict[str, Any] = {"chain": range(coef.shape[0]), "draw": range(coef.shape[1])}
    if len(classes := _classes(estimator)) > 2:
        coords["class"] = classes
    shape, names = [len(values) for values in coords.values()], feature_names(estimator)
    variables = {"coef": ([*coords, "feature"], coef.reshape(*shape, len(names)).copy())}
    if estimator.posterior_._scaling.fit_intercept:
        variables["intercept"] = (list(coords), intercept.reshape(shape).copy())
    return xarray.Dataset(variables, coords={**coords, "feature": names}, attrs=_CREDIT)


def _curve_dataset(estimator: Any, params: Array) -> Any:
    import xarray

    coords = {"chain": range(params.shape[0]), "draw": range(params.shape[1])}
    names = [f"{name}_" if name in coords else name for name in estimator.param_names_]
    variables = {name: (list(coords), params[..., j].copy()) for j, name in enumerate(names)}
    return xarray.Dataset(variables, coords=coords, attrs=_CREDIT)


def _classes(estimator: Any) -> list[Any]:
    """Return the classes, unless several share their coefficients."""
    if hasattr(estimator, "cut_points_") or not hasattr(estimator, "classes_"):
        return []
    return estimator.classes_.tolist()


def _diagnostics(estimator: Any) -> dict[str, float]:
    posterior, record = estimator.posterior_, estimator.posterior_.diagnostics
    figures = {
        "gamma": estimator.gamma_,
        "draws": len(posterior._theta),
        "effective draws (ESS)": round(posterior.ess),
        "log evidence": posterior.log_evidence,
        "rungs": len(record["beta"]),
        "lowest ESS share of a reweighting": round(record["weight_ess"].min(), 3),
        "lowest acceptance rate": round(record["acceptance"].min(), 3),
    }
    if "emcee_acceptance" in record:
        figures["emcee acceptance rate"] = round(record["emcee_acceptance"], 3)
        caveat = f" ({SHORT_CHAIN})" if record["emcee_is_short"] else ""
        time = record["emcee_autocorrelation_time"]
        figures[f"emcee autocorrelation time{caveat}"] = round(time, 1)
    return {name: float(value) for name, value in figures.items()}
