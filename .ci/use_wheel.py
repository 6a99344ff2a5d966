"""The part of `check-wheel` that uses the installed library. It also writes a.csv and b.csv."""

import os
from importlib.resources import files

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numba.core import event

import streamts as st
from streamts.checks.discovery import create_example_operators
from streamts.checks.harness import OperatorHarness
from streamts.checks.suite import check_ticks
from streamts.operators.entry_points import find_all_entry_points

assert not os.access(str(files("streamts")), os.W_OK), "the package is writable"
rows = pa.ipc.open_stream("demo.arrows").read_all()
assert any(rows["drift_fired"].to_pylist()), "the demo raised no alert"
for part in "py.typed", "app/dashboard/static/vendor/uPlot.LICENSE", "app/report/templates":
    assert (path := files("streamts") / part).is_file() or any(path.iterdir()), part
for name in st.__all__:
    getattr(st, name)

missing_extra_message = ""
try:
    st.connectors.MQTT("mqtt://127.0.0.1", "topic")
except ModuleNotFoundError as error:
    missing_extra_message = str(error)
assert "pip install 'streamts[mqtt]'" in missing_extra_message

ticks = st.simulate.market(1500, lag=3, seed=1).ticks("1s", ["a", "b"])
with event.install_recorder("numba:run_pass") as compiler_passes:
    assert st.pair_monitor("a", "b").run(ticks).num_rows == 1500
    for operator in create_example_operators():
        harness = OperatorHarness(operator)
        harness.run_operator(harness.simulate_inputs())
        check_ticks(harness)
    for entry_point in find_all_entry_points():
        assert entry_point.entry
assert not compiler_passes.buffer, "the library compiled a kernel"

for key in "ab":
    pyarrow.csv.write_csv(ticks.filter(pc.field("key") == key).drop_columns("key"), f"{key}.csv")
