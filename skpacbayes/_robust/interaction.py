"""The product of two columns that a logistic fit lacks most."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import scale

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.design import Design
from skpacbayes._types import Array

_STRONGEST = 12  # columns; an interaction that bends the fit has strong main effects


def with_best_product(design: Design, theta: Array) -> tuple[Rows, int]:
    """Return the rows with that product as a last column, and the number of pairs tried."""
    rows, scores = design.rows, design.scores(theta)
    X, slopes = rows.read(), theta.reshape(-1, design.width)[:, : rows.n_columns]
    strongest = X[:, np.argsort(-np.linalg.norm(slopes, axis=0), kind="stable")[:_STRONGEST]]
    columns = scale(strongest.toarray() if sparse.issparse(X) else strongest)
    first, second = np.triu_indices(columns.shape[1], 1)
    products = columns[:, first] * columns[:, second]
    shares = softmax(np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores, 1)
    misses = np.eye(shares.shape[1])[rows.y] - shares

    # Rao's score test of each product, less what the columns themselves can supply.
    roots = np.sqrt(np.sum(shares * (1 - shares), axis=1, keepdims=True))
    known = np.column_stack([columns, np.ones(len(rows))])
    news = products - known @ np.linalg.lstsq(roots * known, roots * products, rcond=1e-8)[0]
    gains = np.square(misses.T @ news).sum(axis=0) / (np.square(roots * news).sum(axis=0) + 1)
    best = products[:, [np.argmax(gains)]]
    wider = sparse.hstack([X, best], format="csr") if sparse.issparse(X) else np.hstack([X, best])
    return replace(rows, X=wider, index=np.arange(len(rows))), len(first)
