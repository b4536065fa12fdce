"""Errors name the classes that users know, and never a private base class."""

import inspect
import pickle

import pytest

import skpacbayes
from skpacbayes import losses, model_selection, plotting, priors, risks, samplers

CLASSES = {
    name: getattr(module, name)
    for module in (skpacbayes, losses, model_selection, plotting, priors, risks, samplers)
    for name in module.__all__
    if isinstance(getattr(module, name), type)
}


def our_methods(kind):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        is_public = name in ("__init__", "__call__") or not name.startswith("_")
        if is_public and method.__module__.startswith("skpacbayes"):
            yield method


@pytest.mark.parametrize("name", CLASSES)
def test_a_wrong_argument_is_blamed_on_a_public_class(name):
    for method in our_methods(CLASSES[name]):
        with pytest.raises(TypeError, match="positional argument") as caught:
            method(*range(50))
        assert str(caught.value).partition(".")[0] in CLASSES


def test_an_inherited_method_takes_the_name_of_the_class_and_can_be_pickled():
    with pytest.raises(TypeError, match=r"^MoMGibbsRegressor\.bound\(\) got an unexpected"):
        skpacbayes.MoMGibbsRegressor().bound(confidence=0.95)
    method = skpacbayes.GibbsClassifier.fit
    assert pickle.loads(pickle.dumps(method)) is method


def test_a_wrong_sampler_is_told_the_public_ones():
    with pytest.raises(ValueError, match="or a TemperedSMC or Emcee object; got 'nuts'"):
        skpacbayes.GibbsRegressor(sampler="nuts").fit([[0], [1], [2]], [0, 1, 3])
