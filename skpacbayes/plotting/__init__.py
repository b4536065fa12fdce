"""Displays in the style of scikit-learn's. They need matplotlib: install ``skpacbayes[plot]``.

Each is made by a ``from_...`` method, can be drawn again with ``plot(ax=...)``, and keeps its axes
in ``ax_`` and its figure in ``figure_``.
"""

from skpacbayes.plotting._cells import CellDisplay
from skpacbayes.plotting._certificate import CertificateDisplay
from skpacbayes.plotting._contamination import ContaminationDisplay
from skpacbayes.plotting._effect import EffectDisplay
from skpacbayes.plotting._fit import FitDisplay
from skpacbayes.plotting._gamma import GammaDisplay
from skpacbayes.plotting._outliers import OutlierDisplay
from skpacbayes.plotting._posterior import PairsDisplay, PosteriorDisplay
from skpacbayes.plotting._sampler import SamplerDisplay

__all__ = [
    "CellDisplay",
    "CertificateDisplay",
    "ContaminationDisplay",
    "EffectDisplay",
    "FitDisplay",
    "GammaDisplay",
    "OutlierDisplay",
    "PairsDisplay",
    "PosteriorDisplay",
    "SamplerDisplay",
]
