"""Robust Gibbs posteriors with PAC-Bayes certificates, as scikit-learn estimators."""
