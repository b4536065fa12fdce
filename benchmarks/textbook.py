"""The textbook sets of robust regression, a rare class, and clean skewed responses."""

import numpy as np
from real_data import load, r_table
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor


def slopes():
    stars, phones = r_table("robustbase/starsCYG"), r_table("MASS/phones")
    animals = np.log(r_table("MASS/Animals"))
    print("Slopes: least squares, Huber, and the range of MoMGibbsRegressor over 10 seeds")
    for name, X, y, wanted in [
        ("starsCYG", stars[["log.Te"]], stars["log.light"], "2.0 to 3.3"),
        ("phones", phones[["year"]], phones["calls"], "1.0 to 1.25"),
        ("Animals", animals[["body"]], animals["brain"], "0.65 to 0.8"),
    ]:
        peers = [peer.fit(X, y).coef_[0] for peer in (LinearRegression(), HuberRegressor())]
        ours = [MoMGibbsRegressor(random_state=seed).fit(X, y).coef_[0] for seed in range(10)]
        print(
            f"  {name}: {peers[0]:.2f}, {peers[1]:.2f}, {min(ours):.2f} to {max(ours):.2f}", end=""
        )
        print(f" (target {wanted})")


def hbk():
    X = r_table("robustbase/hbk")
    y = X.pop("Y")
    model = MoMGibbsRegressor(random_state=0).fit(X, y)
    print("hbk, most suspect rows:", np.sort(np.argsort(-model.outlier_scores(X, y))[:10]) + 1)
    print("hbk, screened rows:    ", np.flatnonzero(model.screened_) + 1)


def rare_class():
    X, y = load("ISLR/Default")
    rows = []
    for seed in range(5):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
        ours = MoMGibbsClassifier(random_state=seed).fit(X_fit, y_fit)
        peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_fit, y_fit)
        aucs = [roc_auc_score(y_test, model.decision_function(X_test)) for model in (ours, peer)]
        suspects = y_fit[np.argsort(-ours.outlier_scores(X_fit, y_fit))[:100]]
        rows.append([*aucs, ours.contamination_, ours.screened_.sum(), np.mean(suspects == "Yes")])
    print(
        "ISLR/Default: AUC {:.4f} against {:.4f} for logistic regression; contamination_ {:.4f}; "
        "{:.1f} rows screened; the rare class is {:.0%} of the 100 most suspect rows".format(
            *np.mean(rows, axis=0)
        )
    )


def skewed():
    diamonds = r_table("ggplot2/diamonds")
    medical = r_table("Ecdat/MedExp")
    print("Clean skewed y: its mean and median, then the mean prediction, plain and robust")
    for name, X, y in [
        ("medical expenses", medical[["age", "ndisease", "linc"]], medical["med"]),
        ("diamond prices", diamonds[["carat"]], diamonds["price"]),
    ]:
        plain, robust = (
            kind(random_state=0).fit(X, y) for kind in (GibbsRegressor, MoMGibbsRegressor)
        )
        print(
            f"  {name}: {y.mean():.0f}, {y.median():.0f}; {plain.predict(X).mean():.0f}, "
            f"{robust.predict(X).mean():.0f} (contamination_ {robust.contamination_:.3f})"
        )


if __name__ == "__main__":
    slopes()
    hbk()
    rare_class()
    skewed()
