"""
Plain and robust posteriors, on clean and corrupted data
========================================================

Each estimator is fitted on the same folds of two real data sets, first as they are and then with
a tenth of the training rows corrupted. The test folds stay clean.

The scores are those of ``predict``. The certificate needs no test rows, and bounds something else:
the true error rate, or capped squared error, of the posterior's draws.
"""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
    compare_posteriors,
)

settings = {"cv": 3, "fractions": [0, 0.1], "random_state": 0}

# %%
# Regression
# ----------

print("Diabetes, with responses shifted by 10 to 30 standard deviations\n")
data = load_diabetes(scaled=False)
regressors = {
    "plain": GibbsRegressor(),
    "robust": MoMGibbsRegressor(),
    "ridge": make_pipeline(StandardScaler(), RidgeCV()),
}
print(compare_posteriors(regressors, data.data, data.target, corruption="response", **settings))

# %%
# Classification
# --------------

print("\nBreast cancer, with mislabelled rows moved far from the others\n")
data = load_breast_cancer()
classifiers = {
    "plain": GibbsClassifier(),
    "robust": MoMGibbsClassifier(),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
}
print(compare_posteriors(classifiers, data.data, data.target, corruption="far", **settings))
