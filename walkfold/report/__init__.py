"""A run as text, a chart, a page and a folder of files."""

from walkfold.report.chart import equity_chart
from walkfold.report.folder import check_folder, new_folder, read_folder, summary_json, write_folder
from walkfold.report.page import render_fragment
from walkfold.report.record import Record
from walkfold.report.text import render_text

__all__ = [
    "Record",
    "check_folder",
    "equity_chart",
    "new_folder",
    "read_folder",
    "render_fragment",
    "render_text",
    "summary_json",
    "write_folder",
]
