"""
A tour of the displays
======================

A tenth of the responses in the diabetes data are corrupted. A plain and a robust posterior are
fitted to the result, and each display of :mod:`skpacbayes.plotting` shows one side of them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from skpacbayes import GibbsRegressor, MoMGibbsRegressor, compare_posteriors
from skpacbayes.plotting import (
    CertificateDisplay,
    ContaminationDisplay,
    GammaDisplay,
    OutlierDisplay,
    PosteriorDisplay,
    SamplerDisplay,
)

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
rng = np.random.default_rng(0)
dirty = y + (rng.random(len(y)) < 0.1) * rng.uniform(800, 2400, len(y))

clean = GibbsRegressor(random_state=0).fit(X, y)
plain = GibbsRegressor(random_state=0).fit(X, dirty)
robust = MoMGibbsRegressor(random_state=0).fit(X, dirty)
print(robust.summary())

# %%
# Posteriors side by side
# -----------------------
# The outliers move and widen the plain posterior. Multiplying by the columns' standard deviations
# puts all the coefficients in the units of y.

PosteriorDisplay.from_estimators(
    {"plain, clean rows": clean, "plain, dirty rows": plain, "robust, dirty rows": robust},
    scales=X.std(),
)

# %%
# Outliers, and the sampler
# -------------------------
# The robust posterior leaves the bad rows far from its predictions. On the right, a share near 0
# would call for more draws or more effort.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
OutlierDisplay.from_estimator(robust, X, dirty, n_labels=3, ax=left)
SamplerDisplay.from_estimator(robust, ax=right)

# %%
# The certificate against δ and γ
# -------------------------------
# Any δ comes from one fit, and each γ needs its own. To pick the lowest point on the right is to
# search, so quote the dashed curve, which has paid for that.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for method in ("betting", "kl", "mcallester"):
    CertificateDisplay.from_estimator(clean, method=method, ax=left)
left.set_ylim(bottom=0)
left.legend(fontsize="x-small", loc="lower left")
GammaDisplay.from_estimator(clean, X, y, ax=right)

# %%
# Error against contamination
# ---------------------------
# Only the training folds are corrupted.

models = {"plain": GibbsRegressor(n_draws=128), "robust": MoMGibbsRegressor(n_draws=128)}
comparison = compare_posteriors(
    models, X, y, cv=3, corruption="response", verbose=0, random_state=0
)
ContaminationDisplay.from_comparison(comparison)
plt.show()
