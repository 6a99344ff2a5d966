"""The public interface of a report: its findings, JSON and HTML."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from streamts.app.report.aligned_series import align_series
from streamts.app.report.analysis import Analysis
from streamts.app.report.findings import generate_joint_findings
from streamts.app.report.json_output import serialize_analysis
from streamts.app.report.univariate_findings import generate_univariate_findings
from streamts.durations import Span
lazy from streamts.app.report.page import render_page  # matplotlib is slow to import


class Report:
    """The statistical findings on one or more series. Create one with `build_report`.

    Parameters
    ----------
    analysis : Analysis
        The statistics that `build_report` computed.

    Attributes
    ----------
    findings : list of str
        The findings as sentences, starting with those that involve several series.

    Examples
    --------
    >>> from streamts import simulate
    >>> report = build_report({"x": simulate.ticks({"x": simulate.arma(500, [0.5], seed=1)})})
    >>> report.findings[0].startswith("x reverts to a mean.")
    True
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        findings = *generate_joint_findings(analysis), *generate_univariate_findings(analysis)
        self.findings = [str(finding) for finding in findings]

    def json(self) -> dict[str, Any]:
        """Return the statistics and the findings as JSON-compatible values.

        Returns
        -------
        dict
            The keys that docs/formats.md lists. An undefined value is None.
        """
        return {**serialize_analysis(self._analysis), "findings": list(self.findings)}

    def html(self) -> str:
        """Render the report as a web page.

        Returns
        -------
        str
            A self-contained HTML document with no scripts and no network requests.
        """
        return render_page(self._analysis)


def build_report(
    ticks: Mapping[str, pa.Table],
    last: int | None = None,
    every: str | None = None,
    max_lag: Span | None = None,
    *,
    log: bool | None = None,
    filter_outliers: bool = True,
    tz: str | None = None,
    offset: str | None = None,
    calendar: Any = None,
) -> Report:
    """Analyze one or more series over the period in which they overlap.

    Parameters
    ----------
    ticks : mapping of str to pyarrow.Table
        A table of ticks for each series name, for 1 to 50 series. A column `received` holds the
        times of receipt.
    last : int, optional
        Use only the period that contains the last `last` rows of each series.
    every : str, optional
        The bar length. By default it is inferred from the tick spacing.
    max_lag : int or duration, optional
        The maximum lag to test, in bars or as a duration. By default it is inferred from the data.
    log : bool, optional
        True for log returns, and False for differences. By default, log returns are used if all
        values are positive, unless they are intraday readings that are smoother than prices.
    filter_outliers : bool, default True
        Whether to leave out, and name, isolated outliers and one-off jumps such as a split.
    tz, offset, calendar : optional
        Where bars begin, as for `Graph`.

    Returns
    -------
    Report
        The findings, with methods that render them as JSON and HTML.

    Examples
    --------
    >>> from streamts import simulate
    >>> x, y = simulate.market(2000, lag=3, seed=1)
    >>> report = build_report({"x": simulate.ticks({"x": x}), "y": simulate.ticks({"y": y})})
    >>> report.json()["leader"], report.json()["lead_seconds"]
    ('x', 3.0)
    """
    bar_options = {"tz": tz, "offset": offset, "calendar": calendar}
    sample = align_series(ticks, last, every, max_lag, log, filter_outliers, **bar_options)
    return Report(Analysis.create(sample, filter_outliers))
