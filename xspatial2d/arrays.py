"""Type aliases for arrays."""

from typing import Any

from numpy.typing import NDArray

# A NumPy array of any dtype. Docstrings state the shapes.
type Array = NDArray[Any]
