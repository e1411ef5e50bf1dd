"""Tell the files that walkfold wrote, and that nobody has changed since, from the user's."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from walkfold.utils.checksums import CHECKSUMS, SUMMARY, listed, unchanged

# How the files of a folder without checksums begin. The first release wrote none.
_BEGINNINGS = {
    "equity.csv": rb"time,cash,equity,exposure,position,borrow,benchmark\b",
    "fills.csv": rb"time,symbol,size,price,commission,slippage,delay,value\b",
    "trades.csv": rb"symbol,side,entry_time,exit_time,bars,size,entry_price,exit_price,realised,unrealised,",
    "forecasts.csv": rb"time,symbol,forecast,actual,weight,traded_forecast,|time,.*\bnaive\b.*,actual\n",
    "refits.csv": rb"time,symbol,train_start,train_end,reason,rows,",
    "curves.csv": rb"time,symbol,candidate,score,std_error,status\n",
    "coefficients.csv": rb"time,symbol,term,value\n|time,alpha,alpha_std,",
    "cells.csv": rb".*,final_equity,total_return,cagr,volatility,.*,fills,error\n",
    "walk_forward.csv": rb"time,cell,equity,hindsight,holding\n",
    "models.csv": rb"model,mae,rmse,hit_rate,dm_pvalue,",
    "ahead.csv": rb"time,forecast,low_80,high_80,",
    "curve.csv": rb"candidate,\w+,std_error,train_",
    "stationarity.csv": rb"series,adf_pvalue,kpss_pvalue\n",
    "autocorrelation.csv": rb"lag,acf,pacf,ljung_box,",
    "decomposition.csv": rb"time,trend,season,remainder\n",
    "rolling.csv": rb"time,alpha,beta\n",
    "report.html": rb"(?s)\s*<!doctype html>.{,200}content=\"default-src 'none'; img-src data:;",
    # 160 dots an inch, and no chunk that names the software.
    "equity.png": rb"(?s)\x89PNG.{33}pHYs\0\0\x18\x9b",
}


def foreign_files(folder: Path, kind: str, names: Iterable[str]) -> list[str]:
    """Return the files that exist, and are not as walkfold left them.

    Parameters
    ----------
    folder : Path
        It need not exist.
    kind : str
        The command that is about to write. The files of any other command are foreign.
    names : iterable of str
        The files to look at.
    """
    present = [name for name in names if (folder / name).is_symlink() or (folder / name).exists()]
    summary = _summary(folder)
    if summary.get("kind", kind) != kind:
        return present
    if CHECKSUMS not in present:
        return [name for name in present if not (summary and _is_recognisable(folder / name, summary))]
    written = {CHECKSUMS, *unchanged(folder)} if listed(folder) else set()
    return [name for name in present if name not in written]


def _summary(folder: Path) -> dict[str, Any]:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return dict(summary) if summary["format"] and summary["kind"] else {}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _is_recognisable(file: Path, summary: dict[str, Any]) -> bool:
    if file.name == SUMMARY:
        return True
    if not file.is_file():
        return False
    if file.suffix != ".toml":
        with file.open("rb") as stream:
            return bool(re.match(_BEGINNINGS.get(file.name, rb"(?!)"), stream.read(4096)))
    if file.name == "best.toml":
        summary = _summary(file.parent / "best")
    try:
        text = file.read_text(encoding="utf-8")
        options = tomllib.loads(text)
    except (ValueError, RecursionError):
        return False
    return bool(text == tomli_w.dumps(options) and options == summary.get("config"))
