"""Outcomes as text, charts, pages and folders of files."""

from walkfold.report.base import Report
from walkfold.report.sections import Chart, Opening, Part, Row, Section, show, show_p

__all__ = ["Chart", "Opening", "Part", "Report", "Row", "Section", "show", "show_p"]
