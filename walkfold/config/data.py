"""The options that say where the prices are, and how to read them."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import PlainValidator

from walkfold.config.base import Options, option
from walkfold.config.values import (
    Span,
    parse_columns,
    parse_moment,
    parse_resample,
    parse_splits,
    parse_symbols,
    parse_zone,
)

Moment = Annotated[str | None, PlainValidator(parse_moment)]


class DataOptions(Options):
    """Data"""

    growing: ClassVar[bool] = False
    """Whether the source is still being written, so that its last line may be unfinished and a repeat is an update."""

    data: Any = option(
        "demo",
        "DATA",
        "Files or folders of prices, demo, yahoo:TICKER, alpaca:TICKER, or your own source as path.py:name. "
        "A new paper account must name it.",
    )
    symbols: Annotated[tuple[str, ...] | None, PlainValidator(parse_symbols)] = option(
        None, "A,B", "The symbols to take from data that holds several."
    )
    since: Moment = option(None, "DATE", "Drop bars before this date or time.")
    until: Moment = option(None, "DATE", "Drop bars after this date or time.")
    columns: Annotated[dict[str, str] | None, PlainValidator(parse_columns)] = option(
        None,
        "ROLE=NAME",
        "Name or number the date, time, symbol, open, high, low, close, adj_close or volume column, "
        "as in date=Tag,close=5. Repeatable.",
    )
    date_format: str | None = option(
        None, "FORMAT", "day-first, month-first, year-first, or a strptime pattern such as %d/%m/%Y."
    )
    decimal: Literal[".", ","] | None = option(None, "MARK", "The decimal mark: a point or a comma.")
    tz: Annotated[str | None, PlainValidator(parse_zone)] = option(
        None, "ZONE", "The market's time zone, such as Asia/Tokyo. Times with an offset are converted to it."
    )
    splits: Annotated[dict[str, float] | None, PlainValidator(parse_splits)] = option(
        None,
        "DATE=RATIO",
        "Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 says that the day's prices "
        "are real. Repeatable.",
    )
    adjusted: bool = option(False, "", "The prices are already adjusted, so no jump in them is a split.")
    resample: Annotated[Span | None, PlainValidator(parse_resample)] = option(
        None, "SPAN", "Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."
    )
    interval: Literal["1m", "2m", "5m", "15m", "30m", "60m", "90m", "1h", "1d", "5d", "1wk", "1mo", "3mo"] | None = (
        option(None, "BAR", "The bars to fetch by ticker: 1m to 90m, 1h, 1d (default), 5d, 1wk, 1mo or 3mo.")
    )

    @property
    def tickers(self) -> list[str]:
        """The sources, if all of them are fetched by ticker."""
        sources = list(self.data) if isinstance(self.data, list | tuple) else [self.data]
        return sources if all(isinstance(one, str) and one.startswith(("yahoo:", "alpaca:")) for one in sources) else []
