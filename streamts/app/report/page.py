"""Rendering of the report's HTML template."""

import jinja2

from streamts.app.formatting import format_list, format_number, format_probability
from streamts.app.report.aligned_series import format_report_time
from streamts.app.report.analysis import Analysis
from streamts.app.report.charts import build_sections
from streamts.app.report.findings import generate_joint_findings
from streamts.app.report.lead_findings import format_lead, format_lead_interval
from streamts.app.report.quantities import format_correlation, format_level
from streamts.app.report.univariate_findings import generate_univariate_findings
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.time_format import format_bars, format_seconds

MAX_LISTED_PAIRS = 100

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("streamts.app.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    format_bars=format_bars,
    format_correlation=format_correlation,
    format_level=format_level,
    format_lead=format_lead,
    format_seconds=format_seconds,
    format_lead_interval=format_lead_interval,
    format_list=format_list,
    format_number=format_number,
    format_probability=format_probability,
)


def render_page(analysis: Analysis) -> str:
    sample, ranking = analysis.sample, analysis.ranking
    pair_tests = sorted(
        ranking.pair_tests if ranking else [],
        key=lambda test: (test.lead_pvalue, test.related_pvalue),
    )
    start, end = (format_report_time(timestamp, sample.bar_length) for timestamp in sample.period)
    return _templates.get_template("report.html").render(
        title=format_list([series.name for series in sample.series]),
        start=start,
        end=end,
        sample=sample,
        series_stats=list(zip(analysis.observed.series, analysis.univariate_stats, strict=True)),
        pair=None if ranking else analysis.pair,
        ranking=ranking,
        pair_tests=pair_tests[:MAX_LISTED_PAIRS],
        joint_findings=list(generate_joint_findings(analysis)),
        univariate_findings=list(generate_univariate_findings(analysis)),
        sections=build_sections(analysis),
        significance_level=SIGNIFICANCE_LEVEL,
    )
