"""A self-contained HTML report of statistical findings on one or more recorded series."""

from streamts.app.report.report import Report, build_report

__all__ = ["Report", "build_report"]
