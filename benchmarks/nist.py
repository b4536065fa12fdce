"""The non-linear regression problems of NIST's Statistical Reference Datasets.

The files are a work of the US government, and are not part of this project. Get the .dat files
from https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml, and put them in ../shared/data/nist or
in a folder that you name on the command line. Each file credits its authors.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import cos, exp, pi, sin


def saturation(x, b1, b2):
    return b1 * (1 - exp(-b2 * x))


def three_decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


def two_peaks(x, b1, b2, b3, b4, b5, b6, b7, b8):
    return b1 * exp(-b2 * x) + b3 * exp(-(((x - b4) / b5) ** 2)) + b6 * exp(-(((x - b7) / b8) ** 2))


def cubic_ratio(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


def three_cycles(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    cycles = ((12, b2, b3), (b4, b5, b6), (b7, b8, b9))
    return b1 + sum(a * cos(2 * pi * x / t) + b * sin(2 * pi * x / t) for t, a, b in cycles)


FUNCTIONS = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": saturation,
    "Chwirut1": lambda x, b1, b2, b3: exp(-b1 * x) / (b2 + b3 * x),
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "ENSO": three_cycles,
    "Gauss1": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": cubic_ratio,
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Misra1a": saturation,
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[0] * exp(-b3 * x[1]),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
    "Thurber": cubic_ratio,
}


@dataclass(frozen=True)
class Problem:
    name: str
    X: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    sds: np.ndarray
    noise: float
    is_easy: bool

    @property
    def func(self):
        return FUNCTIONS[self.name]

    @property
    def x(self):
        return self.X.T.squeeze()


def problems():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data/nist")
    if not folder.is_dir():
        print(f"Skipped: there is no folder {folder}.\n{__doc__}")
        sys.exit()
    return [_read(folder / f"{name}.dat") for name in FUNCTIONS]


def _read(path):
    text = path.read_text()
    table = np.array([row.split() for row in re.findall(r"^ +b\d+ = (.*)$", text, re.M)], float)
    data = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    y = np.log(data[:, 0]) if "log[y]" in text else data[:, 0]
    noise = float(re.search(r"Residual Standard Deviation: +(\S+)", text)[1])
    is_easy = "Lower Level" in text
    return Problem(path.stem, data[:, 1:], y, table.T[:2], *table.T[2:], noise, is_easy)
