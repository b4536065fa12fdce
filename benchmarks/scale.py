"""Time and memory as the problem grows, and the batched risks against bare products.

python benchmarks/scale.py [kernels fits growth million shapes threads]
"""

import sys
import time
import timeit
import tracemalloc
import warnings

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.real import Real
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._threads import worker_threads
from skpacbayes.datasets import contaminate
from skpacbayes.losses import LogLoss, SquaredError
from skpacbayes.risks import EmpiricalMean, MedianOfMeans

# name: (estimator, the corruption of a tenth of its rows)
CASES = {
    "plain regressor": (GibbsRegressor, None),
    "plain classifier": (GibbsClassifier, None),
    "robust regressor, clean": (MoMGibbsRegressor, None),
    "robust classifier, clean": (MoMGibbsClassifier, None),
    "robust regressor, dirty": (MoMGibbsRegressor, "response"),
    "robust classifier, dirty": (MoMGibbsClassifier, "flip"),
}


def simulate(n, d, labels, corruption=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    signal = X @ rng.normal(size=d) * 3 / np.sqrt(d)
    y = (rng.random(n) < expit(signal)).astype(int) if labels else signal + rng.normal(size=n)
    return contaminate(X, y, kind=corruption, random_state=0)[:2] if corruption else (X, y)


def case(name, n, d, **settings):
    kind, corruption = CASES[name]
    return kind(random_state=0, **settings), *simulate(n, d, "classifier" in name, corruption)


def timed_fit(estimator, X, y):
    began = time.perf_counter()
    estimator.fit(X, y)
    return time.perf_counter() - began


def traced_fit(estimator, X, y):
    """Return seconds, and the peak of the MB that the fit allocates."""
    tracemalloc.start()
    seconds, peak = timed_fit(estimator, X, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def best_of(work):
    return min(timeit.repeat(work, number=1, repeat=7))


def kernels():
    theta = 0.3 * np.random.default_rng(0).normal(size=(256, 21))
    left, right = np.ones((100_000, 21), np.float32), np.ones((21, 256), np.float32)
    out = left @ right

    def risk(loss, estimator, n_classes):
        rows = Rows.of(
            *simulate(100_000, 20, n_classes), None, Classes(n_classes) if n_classes else Real()
        )
        scaling = fit_scaling(rows, fit_intercept=True, center=True)
        risks = [estimator] * max(n_classes, 1)
        return BatchedRisk(rows, scaling, WorkingLoss(loss), risks, theta[0], np.float32)

    packed = MedianOfMeans(n_partitions="auto", partition="packed")
    packed = packed.tune(np.ones(100_000), np.arange(100_000) < 10_000)
    with worker_threads(1):
        bare = best_of(lambda: np.matmul(left, right, out=out))
        print(f"n = 100,000, d = 20, 256 draws, one thread; the bare product takes {bare:.4f} s")
        for name, evaluate in {
            "logistic, mean": risk(LogLoss(), EmpiricalMean(), 2),
            "squared, mean": risk(SquaredError(), EmpiricalMean(), 0),
            "squared, median of 31 packed means": risk(SquaredError(), packed, 0),
            "squared, median of 317 means": risk(SquaredError(), MedianOfMeans(317), 0),
            "squared, median of 22,001 means": risk(SquaredError(), MedianOfMeans(22_001), 0),
        }.items():
            print(f"  {name}: {best_of(lambda: evaluate(theta)) / bare:.3f} × the product")  # noqa: B023


def fits():
    print("Seconds for a default fit at n = 500 (d = 10, 25) and n = 40,000 (d = 10, 25)")
    for name in CASES:
        times = [timed_fit(*case(name, n, d)) for n in (500, 40_000) for d in (10, 25)]
        print(f"  {name}: {', '.join(f'{t:.2f}' for t in times)}", flush=True)


def growth():
    print("d = 20, at n = 10⁴, 10⁵ and 10⁶, where X is 160 MB: seconds, then peak MB beyond X")
    for name in CASES:
        times, peaks = np.transpose([traced_fit(*case(name, 10**k, 20)) for k in (4, 5, 6)])
        ratio = times[2] / times[1]
        print(f"  {name}: {times.round(1)} (last step × {ratio:.1f}), {peaks.round()}", flush=True)


def million():
    print("n = 10⁶, d = 20: seconds for the plain fit and the dirty robust one, and their ratio")
    for kind in ("regressor", "classifier"):
        names = f"plain {kind}", f"robust {kind}, dirty"
        plain, robust = (timed_fit(*case(name, 10**6, 20)) for name in names)
        print(f"  {kind}: {plain:.1f}, {robust:.1f}, × {robust / plain:.1f}", flush=True)


def shapes():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=5200)
    wide = rng.normal(size=(5200, 5000)) + np.outer(2 * labels - 1, np.arange(5000) < 200) * 0.2
    thin = sparse.random_array((120_000, 1000), density=0.01, rng=rng, format="csr")
    thin_labels = rng.random(120_000) < expit(thin @ rng.normal(size=1000) * 2)
    splits = {
        "digits": train_test_split(*load_digits(return_X_y=True), test_size=0.3, random_state=0),
        "n = 200, d = 5,000": train_test_split(wide, labels, train_size=200, random_state=0),
        "sparse, n = 10⁵, d = 1,000": train_test_split(
            thin, thin_labels, train_size=100_000, random_state=0
        ),
    }
    print("Test error in %, seconds, and peak MB")
    for name, (X, X_test, y, y_test) in splits.items():
        scaler = StandardScaler(with_mean=not sparse.issparse(X))
        for label, model in {
            "LogisticRegression": make_pipeline(scaler, LogisticRegression(max_iter=1000)),
            "GibbsClassifier": GibbsClassifier(random_state=0),
            "MoMGibbsClassifier": MoMGibbsClassifier(random_state=0),
        }.items():
            seconds, peak = traced_fit(model, X, y)
            error = 100 * (1 - model.score(X_test, y_test))
            print(f"  {name}, {label}: {error:.2f}, {seconds:.1f}, {peak:.0f}", flush=True)


def threads():
    print("n = 100,000, d = 20: the time of one thread ÷ that of two")
    for name in ("plain classifier", "robust regressor, dirty"):
        one, two = (timed_fit(*case(name, 100_000, 20, n_jobs=n_jobs)) for n_jobs in (1, 2))
        print(f"  {name}: {one / two:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # speed.py measures the draws' worth
    parts = {part.__name__: part for part in (kernels, fits, growth, million, shapes, threads)}
    for part in sys.argv[1:] or parts:
        parts[part]()
