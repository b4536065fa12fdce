"""What editors, type checkers and pickle see of the public classes."""

import ast
import copy
import inspect
import pickle
import re

import pytest
from sklearn.base import BaseEstimator

import skpacbayes
from skpacbayes import model_selection, plotting, samplers

CLASSES = [
    (package.__name__, getattr(package, name))
    for package in (skpacbayes, model_selection, plotting, samplers)
    for name in package.__all__
    if isinstance(getattr(package, name), type)
]


class Mine(skpacbayes.GibbsRegressor):
    pass


@pytest.mark.parametrize("kind", [kind for _, kind in CLASSES])
def test_the_source_is_found_and_holds_the_whole_docstring(kind):
    written = ast.get_docstring(ast.parse(inspect.getsource(kind)).body[0])
    assert written == inspect.getdoc(kind)
    if issubclass(kind, BaseEstimator):
        entries = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?$", written, re.MULTILINE)
        assert set(kind._get_param_names()) <= set(", ".join(entries).split(", "))


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize(("package", "kind"), CLASSES)
def test_a_pickle_names_the_public_path(package, kind, protocol):
    original = object.__new__(kind)
    vars(original)["mark"] = [1]
    stored = pickle.dumps(original, protocol)
    assert f"{package}:{kind.__name__}".encode() in stored
    assert not re.search(rb"skpacbayes[\w.]*\._", stored)
    for twin in (pickle.loads(stored), copy.copy(original), copy.deepcopy(original)):
        assert (type(twin), twin.mark) == (kind, [1])


def test_a_subclass_is_pickled_as_itself():
    assert type(pickle.loads(pickle.dumps(Mine()))) is Mine


def test_type_checkers_see_no_module_getattr():
    body = ast.parse(inspect.getsource(skpacbayes)).body
    seen = body + [node for branch in body if isinstance(branch, ast.If) for node in branch.body]
    assert "__getattr__" not in [getattr(node, "name", None) for node in seen]
    assert skpacbayes.__getattr__("plotting") is plotting
    assert not hasattr(skpacbayes, "GibsRegressor")


def test_a_wrong_sampler_is_told_the_public_ones():
    with pytest.raises(ValueError, match=r"object of skpacbayes\.samplers; got 'nuts'"):
        skpacbayes.GibbsRegressor(sampler="nuts").fit([[0], [1], [2]], [0, 1, 3])
