"""Names of the attributes that describe a layer. Every writer stores them for every reader."""

from typing import Final

KIND = "covariate_kind"
# The values of `KIND`. Files store them, so they cannot change.
CONTINUOUS: Final = "amount"
CATEGORICAL: Final = "categorical"
CIRCULAR: Final = "circular"

# The cell area of the file that a layer was resampled from, and the CRS that gives its unit.
NATIVE_CELL_AREA = "native_cell_area"
NATIVE_CELL_CRS = "native_cell_crs"
FLAG_ATTRIBUTES = ("flag_values", "flag_meanings", "flag_colors", "class_names")

TAGS = (KIND, NATIVE_CELL_AREA, NATIVE_CELL_CRS, *FLAG_ATTRIBUTES)

# The coordinate that marks the valid cells of a boolean layer, which cannot store NaN.
HAS_DATA = "has_data"
