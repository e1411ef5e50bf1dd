"""The Bokeh plot from which each panel of the interactive chart is made."""

from functools import cache
from typing import Any

_GLYPH_COLUMNS = ("image", "x", "y", "xs", "ys", "width", "height", "colour", "fill", "alpha", "marker", "size")


@cache
def blank_plot() -> Any:
    """Describe a Bokeh plot without data or tools, which the page copies for each panel. No user's text goes in."""
    import bokeh.models
    from bokeh.embed import json_item

    # Its type stubs refuse tickers and glyphs that it takes.
    models: Any = bokeh.models
    plot = models.Plot(
        x_range=models.Range1d(),
        y_range=models.Range1d(),
        sizing_mode="stretch_both",
        toolbar_location=None,
        title=None,
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        min_border_top=6,
        min_border_bottom=6,
    )
    bare = {
        "axis_line_color": None,
        "major_tick_line_color": None,
        "minor_tick_line_color": None,
        "major_tick_out": 0,
        "major_label_text_font": "system-ui, sans-serif",
        "major_label_text_font_size": "11px",
    }
    dates = models.FixedTicker()
    labels = models.DatetimeTickFormatter(boundary_scaling=False)
    for side in ("above", "below"):
        plot.add_layout(models.DatetimeAxis(ticker=dates, formatter=labels, **bare), side)
    values = models.LinearAxis(ticker=models.FixedTicker(), **bare)
    plot.add_layout(values, "left")
    plot.add_layout(models.Grid(dimension=0, ticker=dates))
    plot.add_layout(models.Grid(dimension=1, axis=values))

    # The first is drawn at the bottom.
    glyphs = {
        "image": models.ImageRGBA(image="image", x="x", y="y", dw="width", dh="height"),
        "areas": models.Patches(xs="xs", ys="ys", fill_color="colour", fill_alpha="alpha", line_color=None),
        "levels": models.HSpan(y="y", line_color="colour", line_dash="dashed"),
        "lines": models.MultiLine(xs="xs", ys="ys", line_color="colour", line_width=1.2, line_join="round"),
        "dots": models.Scatter(x="x", y="y", fill_color="colour", line_color=None, size=3),
        "marks": models.Scatter(x="x", y="y", marker="marker", size="size", fill_color="fill", line_color="colour"),
    }
    for name, glyph in glyphs.items():
        empty: dict[str, list[Any]] = {column: [] for column in _GLYPH_COLUMNS}
        plot.add_glyph(models.ColumnDataSource(empty, name=name), glyph)
    return json_item(plot)
