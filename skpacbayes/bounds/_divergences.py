"""KL and chi-squared divergences that have a closed form."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.special import rel_entr

from skpacbayes._types import Array
from skpacbayes.bounds._arguments import check_finite, check_masses


def gaussian_kl(
    *,
    mean: ArrayLike,
    cov: ArrayLike = 1.0,
    prior_mean: ArrayLike = 0.0,
    prior_cov: ArrayLike = 1.0,
) -> float:
    """KL divergence of a Gaussian posterior from a Gaussian prior.

    For N(a, I) against N(0, I) it is ``|a|^2 / 2`` (Guedj and Pujol 2021, Proposition 3).

    Parameters
    ----------
    mean : float or array-like of shape (d,)
        Mean of the posterior. Its length sets the dimension d.
    cov : float or array-like of shape (d,) or (d, d), default=1.0
        Covariance of the posterior: one variance, a diagonal, or a positive definite matrix.
    prior_mean : float or array-like of shape (d,), default=0.0
        Mean of the prior.
    prior_cov : float or array-like of shape (d,) or (d, d), default=1.0
        Covariance of the prior, in any form that `cov` takes.

    Returns
    -------
    float
        The divergence, in nats.

    Examples
    --------
    >>> from skpacbayes.bounds import gaussian_kl
    >>> gaussian_kl(mean=[1, 2])
    2.5
    """
    shift, scale = _whiten(mean, cov, prior_mean, prior_cov)
    with np.errstate(over="ignore"):
        return max(0.0, float(np.sum(shift**2 + (scale**2 - 1 - 2 * np.log(scale)))) / 2)


def gaussian_chi2(
    *,
    mean: ArrayLike,
    cov: ArrayLike = 1.0,
    prior_mean: ArrayLike = 0.0,
    prior_cov: ArrayLike = 1.0,
) -> float:
    """Chi-squared divergence of a Gaussian posterior from a Gaussian prior.

    For N(a, I) against N(0, I) it is ``exp(|a|^2) - 1`` (Guedj and Pujol 2021, Proposition 3).

    Parameters
    ----------
    mean : float or array-like of shape (d,)
        Mean of the posterior. Its length sets the dimension d.
    cov : float or array-like of shape (d,) or (d, d), default=1.0
        Covariance of the posterior: one variance, a diagonal, or a positive definite matrix.
    prior_mean : float or array-like of shape (d,), default=0.0
        Mean of the prior.
    prior_cov : float or array-like of shape (d,) or (d, d), default=1.0
        Covariance of the prior, in any form that `cov` takes.

    Returns
    -------
    float
        The divergence; ``inf`` if in some direction the posterior has twice the variance of the
        prior, or more.

    Examples
    --------
    >>> from skpacbayes.bounds import gaussian_chi2
    >>> round(gaussian_chi2(mean=[1, 2]), 2)
    147.41
    """
    shift, scale = _whiten(mean, cov, prior_mean, prior_cov)
    with np.errstate(over="ignore"):
        room = 2 - scale**2
        if np.any(room <= 0):
            return math.inf
        log_moment = np.sum(shift**2 / room - (np.log(scale) + np.log(room) / 2))
        return max(0.0, float(np.expm1(log_moment)))


def finite_kl(*, posterior: ArrayLike, prior: ArrayLike) -> float:
    """KL divergence between two distributions on a finite set.

    Parameters
    ----------
    posterior : array-like of shape (n_hypotheses,)
        Masses, scaled here to add up to 1.
    prior : array-like of shape (n_hypotheses,)
        Masses, scaled here to add up to 1.

    Returns
    -------
    float
        The divergence; ``inf`` if the posterior has mass where the prior has none.

    Examples
    --------
    >>> from skpacbayes.bounds import finite_kl
    >>> round(finite_kl(posterior=[1, 0], prior=[0.5, 0.5]), 4)
    0.6931
    """
    return max(0.0, float(rel_entr(*_check_pair(posterior, prior)).sum()))


def finite_chi2(*, posterior: ArrayLike, prior: ArrayLike) -> float:
    """Chi-squared divergence, ``sum(posterior^2 / prior) - 1``, on a finite set.

    Parameters
    ----------
    posterior : array-like of shape (n_hypotheses,)
        Masses, scaled here to add up to 1.
    prior : array-like of shape (n_hypotheses,)
        Masses, scaled here to add up to 1.

    Returns
    -------
    float
        The divergence; ``inf`` if the posterior has mass where the prior has none.

    Examples
    --------
    >>> from skpacbayes.bounds import finite_chi2
    >>> finite_chi2(posterior=[1, 0], prior=[0.5, 0.5])
    1.0
    """
    posterior, prior = _check_pair(posterior, prior)
    differs = posterior != prior
    gap = (posterior - prior)[differs]
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.sum(gap / prior[differs] * gap))


def _check_pair(posterior: ArrayLike, prior: ArrayLike) -> tuple[Array, Array]:
    posterior, prior = check_masses("posterior", posterior), check_masses("prior", prior)
    if posterior.size != prior.size:
        raise ValueError(
            f"posterior and prior must have one length; got {posterior.size} and {prior.size}."
        )
    return posterior, prior


def _whiten(
    mean: ArrayLike, cov: ArrayLike, prior_mean: ArrayLike, prior_cov: ArrayLike
) -> tuple[Array, Array]:
    """Return the posterior's means and standard deviations, each of shape (d,).

    They refer to axes in which the prior is N(0, I) and the posterior has independent coordinates.
    """
    mean = np.atleast_1d(check_finite("mean", mean))
    prior_mean = check_finite("prior_mean", prior_mean)
    if mean.ndim != 1:
        raise ValueError(f"mean must be a number or a 1-D array; got shape {mean.shape}.")
    if prior_mean.shape not in ((), mean.shape):
        raise ValueError(
            f"prior_mean must be a number or have shape {mean.shape}; got {prior_mean.shape}."
        )
    root, prior_root = _root("cov", cov, mean.size), _root("prior_cov", prior_cov, mean.size)
    if root.ndim == prior_root.ndim == 1:
        return (mean - prior_mean) / prior_root, root / prior_root
    root, prior_root = (np.diag(r) if r.ndim == 1 else r for r in (root, prior_root))
    axes, scale, _ = np.linalg.svd(solve_triangular(prior_root, root, lower=True))
    return axes.T @ solve_triangular(prior_root, mean - prior_mean, lower=True), scale


def _root(name: str, cov: ArrayLike, d: int) -> Array:
    """Return the standard deviations, of shape (d,), or the Cholesky factor of a full matrix."""
    cov = check_finite(name, cov)
    if cov.shape not in ((), (d,), (d, d)):
        raise ValueError(
            f"{name} must be a number or have shape {(d,)} or {(d, d)}; got {cov.shape}."
        )
    variances = np.diag(cov) if cov.ndim == 2 else np.broadcast_to(cov, (d,))
    if np.any(variances <= 0):
        raise ValueError(f"{name} must hold positive variances; got {variances.min()}.")
    scale = np.sqrt(variances)
    if cov.ndim < 2:
        return scale
    if not np.allclose((cov - cov.T) / np.outer(scale, scale), 0.0):
        raise ValueError(f"{name} must be symmetric.")
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError as error:
        raise ValueError(f"{name} must be positive definite.") from error
