"""A live web page of a run's rows, alerts and feed health. It requires no internet access."""

from streamts.app.dashboard.server import Dashboard

__all__ = ["Dashboard"]
