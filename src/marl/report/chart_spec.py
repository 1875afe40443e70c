"""Building blocks of Vega-Lite charts, from which both the pages and the PNG files are drawn.

Text from users goes only into data, domains and titles, which Vega never evaluates.
"""

from collections.abc import Sequence
from typing import Any

from marl_core.scene.colours import PALETTE

ChartSpec = dict[str, Any]
"""A Vega-Lite specification, or a part of one."""
DataRows = list[dict[str, Any]]
"""A chart's data, with one dictionary of fields for each point."""


def to_css_colour(rgb: Sequence[float]) -> str:
    """Convert red, green and blue in [0, 1] to `#rrggbb`."""
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()


TEXT_COLOUR = "#1c2430"
LABEL_COLOUR = "#5b6675"
GRID_COLOUR = "#e9ecf0"
PALETTE_COLOURS = tuple(to_css_colour(colour) for colour in PALETTE)
RUN_COLOURS = ("#5b4fc7", "#0e9384", "#c2417a", "#8a6d1d", *PALETTE_COLOURS)
SHORT_LABEL_LENGTH = 7  # characters, up to which four legend entries fit on a line
THEME = {
    "font": "Liberation Sans, Helvetica Neue, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "tickCount": 5,
        "labelColor": LABEL_COLOUR,
        "titleColor": LABEL_COLOUR,
        "gridColor": GRID_COLOUR,
        "tickColor": GRID_COLOUR,
        "domainColor": "#c5cbd3",
        "titlePadding": 8,
    },
    "legend": {
        "orient": "top",
        "title": None,
        "labelFontSize": 12,
        "labelColor": TEXT_COLOUR,
        "symbolType": "circle",
        "symbolOpacity": 1,
        "labelLimit": 130,
        "symbolLimit": 0,
        "offset": 10,
    },
    "title": {"anchor": "start", "fontSize": 14, "color": TEXT_COLOUR},
}


def build_chart(
    rows: DataRows, layers: list[ChartSpec], height: int = 250, **encodings: ChartSpec
) -> ChartSpec:
    """Return a layered chart that fills the width of its container.

    Args:
        rows: The data of all layers.
        layers: The marks, from back to front.
        height: The height of the plot area, in pixels.
        encodings: The channels, such as `x` and `color`, that all layers share.
    """
    return {
        "data": {"values": rows},
        "width": "container",
        "height": height,
        "autosize": {"type": "fit-x"},
        "config": THEME,
        "encoding": encodings,
        "layer": layers,
    }


def encode_number(field: str, title: str | None = None, **properties: Any) -> ChartSpec:
    """Return the encoding of a quantitative field."""
    return {"field": field, "type": "quantitative", "title": title, **properties}


def encode_category(field: str) -> ChartSpec:
    """Return the encoding of an axis of labels, in the order of the data."""
    return {"field": field, "sort": None, "title": None, "axis": {"ticks": False}}


def encode_colour(field: str, colours: dict[str, str], **properties: Any) -> ChartSpec:
    """Return a colour encoding. `colours` maps each value of `field` to a CSS colour."""
    # The legend has fewer columns for longer labels. Robot names are shorter than run names.
    if max(len(label) for label in colours) <= SHORT_LABEL_LENGTH:
        column_count = 4
    elif field == "robot":
        column_count = 3
    else:
        column_count = 2
    scale = {"domain": list(colours), "range": list(colours.values())}
    return {"field": field, "scale": scale, "legend": {"columns": column_count}, **properties}


STEPS_AXIS = encode_number(
    "steps", "Steps", axis={"labelExpr": "format(datum.value, '~s')"}, scale={"zero": True}
)
