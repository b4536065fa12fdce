"""Write the listing of a release's public interface. Run it once, on that release."""

import importlib
import inspect
import json
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import skpacbayes

MODULES = "bounds datasets exceptions losses metrics model_selection plotting priors risks samplers"
ESTIMATORS = [name for name in skpacbayes.__all__ if name.endswith(("Regressor", "Classifier"))]


def parameters(function):
    """Return the name, the kind and the need for a value of each parameter, in order."""
    return [
        f"{each.name} {each.kind.name} {'required' if each.default is each.empty else 'optional'}"
        for each in inspect.signature(function).parameters.values()
    ]


def own_members(kind):
    """Name the members that this package defines. Those of scikit-learn vary with its version."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("skpacbayes")]
    names = {name for base in ours for name in vars(base) if not name.endswith("_request")}
    return sorted(name for name in names if not name.startswith("_") or name == "__call__")


def public_objects():
    for path in ["skpacbayes", *(f"skpacbayes.{name}" for name in MODULES.split())]:
        module = importlib.import_module(path)
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{path}:{name}", value
            for member in own_members(value) if inspect.isclass(value) else ():
                yield f"{path}:{name}.{member}", getattr(value, member)


def plane(x, a, b):
    return a * x[0] + b * x[1]


def results():
    """Return fitted estimators, and the records that they give."""
    rng, found = np.random.default_rng(0), {}
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    y = X["a"] + rng.normal(size=80)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in ESTIMATORS:
            needed = {"func": plane} if name == "GibbsCurveRegressor" else {}
            model = getattr(skpacbayes, name)(**needed, random_state=0)
            found[name] = model.fit(X, y > 0 if is_classifier(model) else y)
        model = found["GibbsRegressor"]
        found["compare_posteriors"] = skpacbayes.compare_posteriors({"plain": model}, X, y, cv=2)
    found |= {"posterior_": model.posterior_, "summary": model.summary()}
    return found | {"certificate": model.certificate()}


def attributes(value):
    return [name for name in dir(value) if not name.startswith("_") and hasattr(value, name)]


def has_signature(value):
    is_record = inspect.isclass(value) and not issubclass(value, Exception)
    return is_record or inspect.isfunction(value) or inspect.ismethod(value)


def main():
    objects = dict(public_objects())
    listing = {
        "names": list(objects),
        "signatures": {path: parameters(v) for path, v in objects.items() if has_signature(v)},
        "abstract_methods": {
            path: sorted(getattr(value, "__abstractmethods__", ()))
            for path, value in objects.items()
            if inspect.isclass(value)
        },
        "attributes": {name: attributes(value) for name, value in results().items()},
    }
    with open(sys.argv[1], "x") as file:
        print(json.dumps(listing, indent=1), file=file)


if __name__ == "__main__":
    main()
