"""Second-dimension spatial prediction and model evaluation for xarray and Dask.

Importing the package adds the `.s2d` accessor to Datasets and DataArrays. The names that
`__init__.pyi` lists are imported when they are first used.
"""

from importlib.metadata import version

import lazy_loader

from xspatial2d import accessor as accessor

__version__ = version("xspatial2d")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
