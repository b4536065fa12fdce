"""What was stored in any released format still opens whole."""

import io
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import skpacbayes
from skpacbayes._storage import _CLASSES, FORMAT
from tests.stored.decay import decay
from tests.stored.make_sample import answers, newest_answers, partition_prints

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored_bytes(number):
    return (Path(__file__).parent / "stored" / f"format_{number}.pickle").read_bytes()


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        path = f"{module}.{name}".removesuffix("._RobustScorer")  # which keeps its name
        assert not (path.startswith("skpacbayes") and "._" in path), path
        return super().find_class(module, name)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_the_stored_sample_opens_whole(number):
    sample = PublicOnly(io.BytesIO(stored_bytes(number))).load()
    for model, X, y, expected in sample["estimators"]:
        found = answers(model, X, y)
        for name, value in expected.items():
            np.testing.assert_allclose(found[name] * 1.0, value * 1.0, rtol=1e-6, err_msg=name)
    certificate, summary, posterior, comparison = sample["records"]
    assert certificate == skpacbayes.Certificate(**sample["certificate"])
    assert str(certificate) in str(summary)
    np.testing.assert_array_equal(posterior.coef, sample["estimators"][0][0].posterior_.coef)
    assert "plain" in str(comparison)
    scorer, score = sample["scorer"]
    assert scorer(*sample["estimators"][0][:3]) == pytest.approx(score)
    np.testing.assert_allclose(partition_prints(), sample["partitions"])


def test_what_format_3_added():
    sample = pickle.loads(stored_bytes(3))
    for *case, expected in sample["newest"]:
        found = newest_answers(*case)
        for name, value in expected.items():
            np.testing.assert_allclose(found[name] * 1.0, value * 1.0, rtol=1e-6, err_msg=name)
    repair, X, repaired = sample["repair"]
    np.testing.assert_allclose(repair.transform(X), repaired)
    assert (repaired != X).any()
    assert str(sample["report"][0]) == sample["report"][1]


@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_the_stored_certificates(number):
    sample = pickle.loads(stored_bytes(number))
    for (model, *_), certificates in zip(sample["estimators"], sample["later"], strict=True):
        assert certificates
        for options, expected in certificates:
            record = model.certificate(**options)
            found = [record.value, record.baseline, record.empirical, record.kl]
            np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=str(options))


def test_the_newest_sample_holds_every_kind_of_record():
    texts = [value for _, value, _ in pickletools.genops(stored_bytes(FORMAT))]
    assert [tag for tag in _CLASSES if tag not in texts] == []


@pytest.mark.parametrize(
    "name", [n for n in skpacbayes.__all__ if n.endswith(("Regressor", "Classifier"))]
)
def test_new_pickles_name_only_public_classes(name, two_classes):
    X, y = two_classes
    curve = {"func": decay, "p0": [1, 1]} if "Curve" in name else {}
    model = getattr(skpacbayes, name)(random_state=0, **curve).fit(X[:, 0] if curve else X, y)
    copy = PublicOnly(io.BytesIO(pickle.dumps(model))).load()
    assert copy.certificate() == model.certificate()


def test_a_later_format_is_refused_with_advice():
    model = skpacbayes.GibbsRegressor()
    state = model.__getstate__()
    assert (state["format"], state["version"]) == (FORMAT, skpacbayes.__version__)
    with pytest.raises(ValueError, match="Upgrade"):
        model.__setstate__({**state, "format": FORMAT + 1})
