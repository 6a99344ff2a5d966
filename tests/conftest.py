import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip", action="store_true", help="count a skipped test as a failure"
    )


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    """The directory of real recordings and series, which isn't part of the repository."""
    directory = Path(os.environ.get("STREAMTS_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip(f"no test data at {directory}: set STREAMTS_TEST_DATA")
    return directory


@pytest.fixture(
    params=["daily/BTC-USD.csv", "series/nyc_taxi.csv", "series/ecg.csv", "ticks/bitflyer.csv"]
)
def real_series(request, data):
    """The first 4,000 values of each of four real series."""
    return pd.read_csv(data / request.param).iloc[:4000, -1].to_numpy(float)
