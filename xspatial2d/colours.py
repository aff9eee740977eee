"""Colours that colour-blind readers can distinguish, for figures and output files."""

from colorsys import hls_to_rgb

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")

# For classes, the palette's yellow replaces its black.
_CLASS_PALETTE = (*COLOURS[:-1], "#F0E442")

# Hues that advance by the golden ratio stay far apart, for any number of them.
_HUE_STEP = 0.618034
_LIGHTNESS_CYCLE = (0.8, 0.3, 0.6)
_SATURATION = 0.55


def generate_class_colours(count: int) -> list[str]:
    """Return `count` hexadecimal colours: the class palette, followed by generated ones."""
    palette = _CLASS_PALETTE[:count]
    return [*palette, *map(_generate_colour, range(count - len(palette)))]


def _generate_colour(index: int) -> str:
    """Return a colour that differs from those at adjacent indices in both hue and lightness."""
    hue = index * _HUE_STEP % 1
    lightness = _LIGHTNESS_CYCLE[index % len(_LIGHTNESS_CYCLE)]
    channels = hls_to_rgb(hue, lightness, _SATURATION)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)
