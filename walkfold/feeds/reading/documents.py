"""Find the tables in a JSON document: arrays of candles, records, objects keyed by date, or columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from walkfold.feeds.reading.dates import looks_like_time
from walkfold.feeds.reading.names import role_of
from walkfold.feeds.reading.table import NoTable, Table, read_frame

MEMORY_A_BYTE = 8
"""Parsed JSON takes about this many times its size."""
_WIDEST_CANDLE = 12


def is_json(head: bytes) -> bool:
    """Tell whether a file begins as JSON with bars in it does, in any Unicode encoding."""
    return re.match(rb'[\s\xbb\xbf\xef\xfe\xff]*(\{\s*["}]|\[\s*[][{])', head.replace(b"\0", b"")) is not None


def read_json(content: bytes, name: str, symbol: str, encoding: str | None) -> list[Table]:
    """Return a document's largest table, and those like it. If there are several, each is named by its key.

    Parameters
    ----------
    content : bytes
        One document, or one record on each line.
    encoding : str or None
        The `encoding` option. Without it, the text is Unicode, as the standard has it.
    """
    try:
        document = _parsed(content.decode(encoding or json.detect_encoding(content)))
    except ValueError as error:
        raise NoTable(f"{name} is not valid JSON: {error}. Export it again.") from error
    found = [(path, frame) for path, frame in _frames(document, ()) if not frame.empty]
    if not found:
        raise NoTable(f"{name} holds no list of bars. It begins {json.dumps(document)[:200]}")
    largest = max((frame for _, frame in found), key=lambda frame: frame.size)
    alike = [(path, frame) for path, frame in found if set(frame.columns) == set(largest.columns)]
    # The last step in which their paths differ names them.
    keys = next((steps for steps in zip(*(path[::-1] for path, _ in alike), strict=False) if len(set(steps)) > 1), None)
    if keys is None:
        tables = [read_frame(pd.concat([frame for _, frame in alike], ignore_index=True), name, symbol)]
    else:
        tables = [read_frame(frame, f"{name}[{key}]", key) for key, (_, frame) in zip(keys, alike, strict=True)]
    return [replace(table, unit="record", facts={"format": "JSON"}) for table in tables]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return json.loads("[" + re.sub(r"(?<=[]}])[ \t\r]*\n(?=\s*[\[{])", ",\n", text) + "]")


def _frames(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pd.DataFrame]]:
    """Yield every table under a node, with the keys that lead to it and any symbol that is stated on the way."""
    if _is_keyed(node) or _are_rows(node):
        yield path, _frame(node)
    elif isinstance(node, list):
        for child in node:
            yield from _frames(child, path)
    elif isinstance(node, dict):
        path += tuple(text for label, text in node.items() if _is_symbol(label, text))[:1]
        series = {label: child for label, child in node.items() if _is_series(child)}
        if len(series) > 1:
            yield path, _side_by_side(series)
        if len(columns := _columns(node)) > 1:
            yield path, pd.DataFrame(columns)
        for label, child in node.items():
            if len(series) < 2 or label not in series:
                for found, frame in _frames(child, (*path, label)):
                    yield found, _labelled(frame, node) if _are_rows(child) else frame


def _is_scalar(node: Any) -> bool:
    return not isinstance(node, list | dict)


def _is_symbol(label: str, text: Any) -> bool:
    return isinstance(text, str) and role_of(label) == ("symbol", 0)


def _is_keyed(node: Any) -> bool:
    """Tell whether an object's keys are dates, or number its rows from 0."""
    return isinstance(node, dict) and bool(node) and ((key := next(iter(node))) == "0" or looks_like_time(key))


def _are_rows(node: Any) -> bool:
    """Tell a list of arrays or of records from a list of wrappers, which hold lists of their own."""
    if not isinstance(node, list) or not node or _is_scalar(node[0]):
        return False
    if isinstance(node[0], list):
        return all(map(_is_scalar, node[0]))
    cells = node[0].values()
    if any(map(_is_keyed, cells)):
        return False
    lists = [cell for cell in cells if isinstance(cell, list) and cell]
    # A record with a time of its own may list its tags or conditions. A wrapper lists the times.
    is_dated = any(looks_like_time(str(cell)) for cell in cells if _is_scalar(cell))
    return not lists or (is_dated and not any(map(_holds_time, lists)))


def _holds_time(node: Any) -> bool:
    if isinstance(node, dict):
        return _is_keyed(node) or any(map(_holds_time, node.values()))
    if isinstance(node, list):
        return any(map(_holds_time, node[:_WIDEST_CANDLE]))
    return looks_like_time(str(node))


def _is_series(node: Any) -> bool:
    """Tell whether a node has one value for each date, or for each row number."""
    if isinstance(node, dict) and node:
        label, value = next(iter(node.items()))
        return _is_scalar(value) and (label.isdigit() or looks_like_time(label))
    return _are_rows(node) and isinstance(node[0], list) and len(node[0]) == 2 and looks_like_time(str(node[0][0]))


def _frame(node: Any) -> pd.DataFrame:
    rows = list(node.values()) if isinstance(node, dict) else node
    if any(
        _is_scalar(row) != _is_scalar(rows[0]) or isinstance(row, dict) != isinstance(rows[0], dict) for row in rows
    ):
        return pd.DataFrame()
    if isinstance(rows[0], dict) and not all(map(_is_scalar, rows[0].values())):
        frame = pd.json_normalize(rows)
        short = [label.rpartition(".")[2] for label in frame.columns]
        frame = frame.set_axis(short, axis=1) if len(set(short)) == len(short) else frame
    else:
        frame = pd.DataFrame(rows)
    return _with_first_column(frame, list(node)) if isinstance(node, dict) else frame


def _with_first_column(frame: pd.DataFrame, dates: list[Any]) -> pd.DataFrame:
    if isinstance(frame.columns, pd.RangeIndex):
        return pd.concat([pd.Series(dates), frame], axis=1, ignore_index=True)
    return pd.concat([pd.Series(dates, name=""), frame], axis=1)


def _side_by_side(series: dict[str, Any]) -> pd.DataFrame:
    pairs = {
        label: node if isinstance(node, dict) else {row[0]: row[-1] for row in node if isinstance(row, list) and row}
        for label, node in series.items()
    }
    frame = pd.DataFrame(pairs)
    return _with_first_column(frame.reset_index(drop=True), list(frame.index))


def _columns(node: Any) -> dict[str, list[Any]]:
    """Return the longest lists of plain values under a node, if it holds one of them itself."""
    lists = list(_plain_lists(node, ""))
    longest = max((len(values) for _, values in lists), default=0)
    columns = [(label, values) for label, values in lists if len(values) == longest]
    is_own = any(node.get(label) is values for label, values in columns)
    return dict(columns) if is_own and max(Counter(label for label, _ in columns).values()) == 1 else {}


def _plain_lists(node: Any, label: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(node, list) and len(node) == 1:
        yield from _plain_lists(node[0], label)
    elif isinstance(node, list) and node and _is_scalar(node[0]):
        yield label, node
    elif isinstance(node, dict) and not _is_keyed(node):
        for name, child in node.items():
            yield from _plain_lists(child, name)


def _labelled(frame: pd.DataFrame, parent: dict[str, Any]) -> pd.DataFrame:
    """Give arrays the names, and the dates, that stand in lists beside them."""
    if not isinstance(frame.columns, pd.RangeIndex):
        return frame
    lists = [node for node in parent.values() if isinstance(node, list) and node and _is_scalar(node[0])]
    dates = next((node for node in lists if len(node) == len(frame) and looks_like_time(str(node[0]))), None)
    names = next((node for node in lists if node is not dates and len(node) == frame.shape[1]), None)
    frame = frame.set_axis(list(map(str, names)), axis=1) if names else frame
    return _with_first_column(frame, dates) if dates else frame
