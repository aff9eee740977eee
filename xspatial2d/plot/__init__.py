"""One function for each figure.

Each returns its matplotlib figure, and takes `ax=` if it has a single panel. Maps take `boundary=`,
a GeoDataFrame to outline. A model can replace a result that it computes with default arguments.
`numbers(figure)` returns the data of any figure as a table.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
