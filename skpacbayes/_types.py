"""Type aliases shared by the package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A two-dimensional ndarray or a scipy CSR array; scipy ships no types for the latter.
Matrix: TypeAlias = Any
