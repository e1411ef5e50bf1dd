"""Find the tables in a JSON document: arrays of candles, records, objects keyed by date, or columns."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from walkfold.feeds.reading.dates import looks_like_time
from walkfold.feeds.reading.names import NameMatch, role_of
from walkfold.feeds.reading.table import NoTable, Table, read_frame

MEMORY_PER_BYTE = 8
"""Parsed JSON takes about this many times its size."""
_WIDEST_CANDLE = 12

KeyPath = tuple[str, ...]
"""The keys that lead to a node, and any symbols that are stated on the way."""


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
    frames = [(path, frame) for path, frame in _frames(document, ()) if not frame.empty]
    if not frames:
        raise NoTable(f"{name} holds no list of bars. It begins {json.dumps(document)[:200]}")
    largest = max((frame for _, frame in frames), key=lambda frame: frame.size)
    alike = [(path, frame) for path, frame in frames if set(frame.columns) == set(largest.columns)]
    keys = _distinguishing_keys([path for path, _ in alike])
    if keys is None:
        joined = pd.concat([frame for _, frame in alike], ignore_index=True)
        tables = [read_frame(joined, name, symbol)]
    else:
        tables = [read_frame(frame, f"{name}[{key}]", key) for key, (_, frame) in zip(keys, alike, strict=True)]
    return [replace(table, unit="record", facts={"format": "JSON"}) for table in tables]


def _distinguishing_keys(paths: list[KeyPath]) -> tuple[str, ...] | None:
    """Return each path's key at the last step in which they differ, or None if there is no such step."""
    for keys in zip(*map(reversed, paths), strict=False):
        if len(set(keys)) > 1:
            return keys
    return None


def _parsed(text: str) -> Any:
    """Parse one document or, if more follows it, JSON Lines as one array."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    return json.loads("[" + re.sub(r"(?<=[]}])[ \t\r]*\n(?=\s*[\[{])", ",\n", text) + "]")


def _frames(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, pd.DataFrame]]:
    """Yield every table under a node, with its path."""
    if _is_keyed(node) or _are_rows(node):
        yield path, _frame(node)
    elif isinstance(node, list):
        for child in node:
            yield from _frames(child, path)
    elif isinstance(node, dict):
        yield from _frames_in_object(node, path)


def _frames_in_object(node: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, pd.DataFrame]]:
    """Yield the tables that an object's members form together, as series or columns, and then those inside each."""
    symbols = [text for label, text in node.items() if _is_symbol(label, text)]
    if symbols:
        path = (*path, symbols[0])
    series = {label: child for label, child in node.items() if _is_series(child)}
    if len(series) > 1:
        yield path, _side_by_side(series)
    columns = _columns(node)
    if len(columns) > 1:
        yield path, pd.DataFrame(columns)
    for label, child in node.items():
        if len(series) > 1 and label in series:
            continue
        for child_path, frame in _frames(child, (*path, label)):
            if _are_rows(child):
                frame = _labelled(frame, node)
            yield child_path, frame


def _is_scalar(node: Any) -> bool:
    return not isinstance(node, list | dict)


def _is_plain_list(node: Any) -> bool:
    """Tell whether a node is a list of scalars, going by its first item."""
    return isinstance(node, list) and len(node) > 0 and _is_scalar(node[0])


def _is_symbol(label: str, text: Any) -> bool:
    return isinstance(text, str) and role_of(label) == NameMatch("symbol", doubt=0)


def _is_keyed(node: Any) -> bool:
    """Tell whether an object's keys are dates, or number its rows from 0."""
    if not isinstance(node, dict) or not node:
        return False
    first_key = next(iter(node))
    return first_key == "0" or looks_like_time(first_key)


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
    if not _are_rows(node):
        return False
    first = node[0]
    is_pair = isinstance(first, list) and len(first) == 2
    return is_pair and looks_like_time(str(first[0]))


def _frame(node: Any) -> pd.DataFrame:
    """Make a frame of a list of rows, or of an object whose keys become the first column.

    It is empty unless the rows are all objects, all arrays or all scalars.
    """
    rows = list(node.values()) if isinstance(node, dict) else node
    are_scalars = _is_scalar(rows[0])
    are_records = isinstance(rows[0], dict)
    if any(_is_scalar(row) != are_scalars or isinstance(row, dict) != are_records for row in rows):
        return pd.DataFrame()
    is_nested = are_records and not all(map(_is_scalar, rows[0].values()))
    frame = _flattened(rows) if is_nested else pd.DataFrame(rows)
    if isinstance(node, dict):
        return _with_first_column(frame, list(node))
    return frame


def _flattened(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Flatten nested records. A column such as ``mid.close`` is called ``close``, if all such names are unique."""
    frame = pd.json_normalize(records)
    short_names = [label.rpartition(".")[2] for label in frame.columns]
    if len(set(short_names)) < len(short_names):
        return frame
    return frame.set_axis(short_names, axis=1)


def _with_first_column(frame: pd.DataFrame, dates: list[Any]) -> pd.DataFrame:
    if isinstance(frame.columns, pd.RangeIndex):
        return pd.concat([pd.Series(dates), frame], axis=1, ignore_index=True)
    return pd.concat([pd.Series(dates, name=""), frame], axis=1)


def _side_by_side(series: dict[str, Any]) -> pd.DataFrame:
    """Align series on their dates. Each is an object keyed by date, or a list of pairs of a date and a value."""
    by_date = {}
    for label, node in series.items():
        if isinstance(node, dict):
            by_date[label] = node
        else:
            by_date[label] = {pair[0]: pair[-1] for pair in node if isinstance(pair, list) and pair}
    frame = pd.DataFrame(by_date)
    return _with_first_column(frame.reset_index(drop=True), list(frame.index))


def _columns(node: Any) -> dict[str, list[Any]]:
    """Return the longest lists of scalars under a node, if one is its direct member and no two share a name."""
    lists = list(_plain_lists(node, ""))
    longest = max((len(values) for _, values in lists), default=0)
    columns = [(label, values) for label, values in lists if len(values) == longest]
    by_label = dict(columns)
    has_direct_member = any(node.get(label) is values for label, values in columns)
    if has_direct_member and len(by_label) == len(columns):
        return by_label
    return {}


def _plain_lists(node: Any, label: str) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of scalars under a node, with its nearest key. A list of one item counts as a wrapper."""
    if isinstance(node, list) and len(node) == 1:
        yield from _plain_lists(node[0], label)
    elif _is_plain_list(node):
        yield label, node
    elif isinstance(node, dict) and not _is_keyed(node):
        for name, child in node.items():
            yield from _plain_lists(child, name)


def _labelled(frame: pd.DataFrame, parent: dict[str, Any]) -> pd.DataFrame:
    """Give a frame of bare arrays the column names and the dates that its parent lists beside it."""
    if not isinstance(frame.columns, pd.RangeIndex):
        return frame
    lists = [node for node in parent.values() if _is_plain_list(node)]
    dates = next((node for node in lists if len(node) == len(frame) and looks_like_time(str(node[0]))), None)
    names = next((node for node in lists if node is not dates and len(node) == frame.shape[1]), None)
    if names:
        frame = frame.set_axis(list(map(str, names)), axis=1)
    if dates:
        frame = _with_first_column(frame, dates)
    return frame
