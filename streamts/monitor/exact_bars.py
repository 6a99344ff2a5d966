"""The monitor's lead and drift operators, whose bar operators read every bar for any `max_lag`.

`LeadLag` and `LeadLagDrift` on ticks bound their cost by omitting or coarsening them. The monitor's
correlations already cost as much, and its older snapshots hold the states of these bar operators.
"""

from typing import Any

from streamts.kernels.correlation.hayashi_yoshida import MAX_LAG
from streamts.monitor.settings import MonitorSettings
from streamts.operators.leadlag.drift import LeadLagDrift
from streamts.operators.leadlag.lead_lag import LeadLag
from streamts.operators.leadlag.tick_drift import TickLeadLagDrift
from streamts.operators.leadlag.tick_lead_lag import TickLeadLag


class ExactBarLeadLag(TickLeadLag):
    max_bar_lags = MAX_LAG
    max_window_bars = 2**62


class ExactBarDrift(TickLeadLagDrift):
    max_bar_lags = MAX_LAG


def select_tick_operators(settings: MonitorSettings) -> tuple[Any, Any]:
    """Return the classes of the lead and the drift operator."""
    if settings.max_lag != settings.max_lag_bars:  # no bar operator is equivalent
        return LeadLag, LeadLagDrift
    if settings.max_lag_bars > TickLeadLag.max_bar_lags:
        return ExactBarLeadLag, ExactBarDrift
    is_long = settings.window_bars > TickLeadLag.max_window_bars
    return ExactBarLeadLag if is_long else LeadLag, LeadLagDrift
