"""JSON and XML documents, with simulated values in the layouts that services write."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from streamts.connectors.files import File, ReadError, read_ticks
from streamts.connectors.files.formats.documents import conversion, tables
from tests.files.helpers import assert_read_error, get_tick_tuples

TIMES = pd.date_range("2024-01-01", periods=30, freq="h", tz="UTC")
ISO, SECONDS = [time.isoformat() for time in TIMES], [time.value // 10**9 for time in TIMES]
A, B = (
    np.add([100, 50], np.random.default_rng(0).normal(size=(30, 2)).cumsum(0)).round(2).T.tolist()
)
SERIES = {"A": A, "B": B}
VOLUMES = np.random.default_rng(0).integers(10**8, 10**9, 30).tolist()  # plausible epoch times
FRAME = pd.DataFrame(SERIES, TIMES.rename("time"))


def list_rows(*columns):
    return [list(row) for row in zip(*columns, strict=True)]


def list_records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in list_rows(*columns.values())]


def list_ticks(series):
    return sorted(
        (time.value, key, value)
        for key, values in series.items()
        for time, value in zip(TIMES, values, strict=True)
    )


def write_document(write_file, document, indent=None):
    text = document if isinstance(document, str) else json.dumps(document, indent=indent)
    return write_file(text, "A.json")


RECORDS = list_records(time=ISO, price=A)
ONE_SERIES = {
    "records": RECORDS,
    "records with a null": [*RECORDS, None],
    "envelope": {"date": "2025-01-01", "price": 1, "count": 30, "data": {"items": RECORDS}},
    "metadata first": [{"page": 1, "updated": "2025-01-01"}, RECORDS],
    "pages": [{"page": 1, "data": RECORDS[:15]}, {"page": 2, "data": RECORDS[15:]}],
    "batches": [{"ts": SECONDS[i + 2], "data": RECORDS[i : i + 3]} for i in range(0, 30, 3)],
    "rows": list_rows(SECONDS, A),
    "points": {"period": "hour", "values": list_records(x=SECONDS, y=A)},
    "feed with metadata": {
        "entry": [
            {"updated": ISO[0], "settings": {"phase": 3}},
            {"updated": ISO[1], "summary": {"cost": 7}},
            {"updated": ISO[2], "readings": RECORDS},
        ]
    },
    "code block": f"```json\n// prices\n{json.dumps({'data': RECORDS})}\n```",
    "months": [{"month": 1, "days": RECORDS[:15]}, {"month": 2, "days": RECORDS[15:]}],
    "Firebase": {"log": {f"-Na{index:09}": row for index, row in enumerate(RECORDS)}},
    "stated zone": {
        "meta": {"timezone": "Asia/Tokyo"},
        "data": list_records(time=TIMES.tz_convert("Asia/Tokyo").strftime("%F %T"), price=A),
    },
    "rows beside tags": {"tags": ["close", "open"], "data": list_rows(SECONDS, A)},
    "columns without names": {"frame": {"values": [SECONDS, A]}},
    "hours of days": [
        {"date": "2024-01-01", "prices": list_records(hour=range(24), price=A[:24])},
        {"date": "2024-01-02", "prices": list_records(hour=range(6), price=A[24:])},
    ],
    "Elasticsearch": {
        "buckets": list_records(key_as_string=ISO, key=SECONDS, avg=list_records(value=A))
    },
    "bars with initials": list_records(t=SECONDS, vw=A[::-1], o=B, c=A, h=B, l=B),
    "rows below a price": {"price": 1, "history": list_rows(SECONDS, A)},
    "rows with names": {"columns": ["t", "volume", "close"], "data": list_rows(ISO, VOLUMES, A)},
    "rows with a header": [["date", "volume", "close"], *list_rows(ISO, VOLUMES, A)],
    "times as keys": {
        "meta": {"updated": ISO[0]},
        "bars": dict(list_rows(ISO, list_records(close=A))),
    },
    "columns": {"t": SECONDS, "close": A, "volume": VOLUMES, "status": "ok"},
    "nested columns": {
        "result": [
            {
                "meta": {"price": 1, "ranges": ["1d", "5d"], "periods": [{"start": SECONDS[0]}]},
                "timestamp": SECONDS,
                "indicators": {"quote": [{"volume": VOLUMES, "close": A}]},
            }
        ]
    },
    "XML elements": "<ticks>{}</ticks>".format(
        "".join(
            f"<Table><time>{t}</time><price unit='USD'>{a}</price></Table>"
            for t, a in list_rows(ISO, A)
        )
    ),
    "RRDtool": "<?xml version='1.0'?><rrd><rra><database>{}</database></rra></rrd>".format(
        "".join(
            f"<!-- {t} / {s} --><row><v> {a} </v></row>" for t, s, a in list_rows(ISO, SECONDS, A)
        )
    ),
}
TWO_SERIES = {
    "array per key": {key: list_records(time=ISO, price=v) for key, v in SERIES.items()},
    "columns per key": {key: {"t": SECONDS, "price": v} for key, v in SERIES.items()},
    "Prometheus": {
        "data": {
            "result": [
                {"metric": {"job": "x", "instance": key}, "values": list_rows(SECONDS, map(str, v))}
                for key, v in SERIES.items()
            ]
        }
    },
    "Graphite": [{"target": k, "datapoints": list_rows(v, SECONDS)} for k, v in SERIES.items()],
    "OpenTSDB": [{"metric": k, "dps": dict(list_rows(SECONDS, v))} for k, v in SERIES.items()],
    "InfluxDB": {
        "series": [
            {"tags": {"host": key}, "columns": ["time", "mean"], "values": list_rows(ISO, v)}
            for key, v in SERIES.items()
        ]
    },
    "Home Assistant": [
        list_records(entity_id=[key] * 30, state=map(str, v), last_changed=ISO)
        for key, v in SERIES.items()
    ],
    "Home Assistant, minimal": [
        [{"entity_id": key} | first, *others]
        for key, v in SERIES.items()
        for first, *others in [list_records(state=v, last_changed=ISO)]
    ],
    "dates and times of day": [
        {"day": time[:10], "at": time[11:16], "rates": list_records(name="AB", rate=rates)}
        for time, *rates in list_rows(ISO, A, B)
    ],
    "object per key": {k: {"name": k, "bars": list_rows(ISO, v)} for k, v in SERIES.items()},
    "shared times": {"labels": ISO, "sets": [{"name": k, "data": v} for k, v in SERIES.items()]},
    "tags in a list": [{"tags": [k], "points": list_rows(SECONDS, v)} for k, v in SERIES.items()],
    "labels within times": [
        {"time": time, "count": 2, "rates": list_records(currency="AB", rate=rates)}
        for time, *rates in list_rows(ISO, A, B)
    ],
    "XML attributes": "<e:Root xmlns:e='urn:x'><Cube>{}</Cube></e:Root>".format(
        "".join(
            f"<Cube time='{t}'><Cube name='A' rate='{a}'/><Cube name='B' rate='{b}'/></Cube>"
            for t, a, b in list_rows(ISO, A, B)
        )
    ),
    **{
        f"pandas {orient}": FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split", "table")
    },
    "pandas with row numbers": FRAME.reset_index()
    .set_axis(range(5, 35))
    .to_json(date_format="iso"),
}


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("layout", ONE_SERIES)
def test_reads_one_series(write_file, layout, indent):
    ticks = read_ticks(write_document(write_file, ONE_SERIES[layout], indent))
    assert get_tick_tuples(ticks) == list_ticks({"A": A})


@pytest.mark.parametrize("layout", TWO_SERIES)
def test_reads_two_series(write_file, layout):
    ticks = read_ticks(write_document(write_file, TWO_SERIES[layout]))
    assert sorted(get_tick_tuples(ticks)) == list_ticks(SERIES)


@pytest.mark.parametrize(
    ("labels", "offset", "keys"),
    [
        ([{"strike": 95}, {"strike": 100}], "30h", ["strike=95", "strike=100"]),
        (
            [{"due": "2025-01-01"}, {"due": "2026-01-01"}],
            "5h",
            ["due=2025-01-01", "due=2026-01-01"],
        ),
        ([{}, {}], "1s", ["item=1", "item=2"]),
        (
            [{"since": ISO[0], "sensor_id": 1}, {"since": ISO[1], "sensor_id": 2}],
            "30h",
            ["sensor_id=1", "sensor_id=2"],
        ),
    ],
)
def test_arrays_without_text_labels_stay_separate(write_file, labels, offset, keys):
    times = ISO, [time.isoformat() for time in TIMES + pd.Timedelta(offset)]
    document = [cells | {"data": list_rows(t, A)} for cells, t in zip(labels, times, strict=True)]
    ticks = read_ticks(write_document(write_file, document)).to_pandas()
    assert {key: values.tolist() for key, values in ticks.groupby("key").value} == dict.fromkeys(
        keys, A
    )


def test_consecutive_arrays_that_differ_in_an_unknown_number_are_ambiguous(write_file):
    rows = list_records(time=(np.arange(30) ** 2 + SECONDS[0]).tolist(), price=A)
    path = write_document(write_file, [{"took": 3, "a": rows[:15]}, {"took": 8, "a": rows[15:]}])
    assert_read_error(path, "'(took)' may identify separate series", option="key")
    assert read_ticks(path, key=False)["value"].to_pylist() == A


def test_value_that_resembles_an_epoch_time_in_one_array(write_file):
    series = {"A": A, "B": VOLUMES}
    document = [{"name": key, "samples": list_rows(SECONDS, v)} for key, v in series.items()]
    ticks = read_ticks(write_document(write_file, document))
    assert sorted(get_tick_tuples(ticks)) == list_ticks(series)


def test_unnamed_constant_that_starts_late_is_no_series(write_file):
    rates = np.random.default_rng(0).lognormal(5, 1, 1200).round(2).tolist()
    times, nulls = range(SECONDS[0], SECONDS[0] + 1200), [None] * 1200
    document = [
        {"port": "A1", "samples": list_rows(times, nulls, nulls)},
        {"port": "A2", "samples": list_rows(times, rates, [30] * 1200)},
    ]
    assert read_ticks(write_document(write_file, document))["value"].to_pylist() == rates


def test_series_of_one_tick_is_read(write_file):
    document = {"A": {"t": SECONDS, "price": A}, "B": {"t": SECONDS[:1], "price": [1]}}
    assert File(write_document(write_file, document)).find_keys() == ["A", "B"]


def test_days_are_joined_with_the_month_around_them(write_file):
    document = {f"2024-0{month}": list_records(day=range(1, 16), x=A[:15]) for month in (1, 2)}
    times = read_ticks(write_document(write_file, document))["time"].to_pylist()
    assert [(t.month, t.day) for t in times] == [(m, d) for m in (1, 2) for d in range(1, 16)]


def test_each_array_has_the_names_beside_it(write_file):
    document = {k: {"columns": ["t", k, "size"], "data": list_rows(ISO, A, B)} for k in "xy"}
    file = File(write_document(write_file, document))
    assert "values from 'x'" in file.chosen
    assert "values from 'y'" in file.chosen


def test_array_in_a_few_rows_does_not_displace_them(write_file):
    rows = [row | {"splits": [{"date": row["time"], "ratio": 2}]} for row in RECORDS[:2]]
    ticks = read_ticks(write_document(write_file, rows + RECORDS[2:])).to_pandas()
    assert ticks.groupby("key").value.agg(list).to_dict() == {"items": A, "items.splits": [2, 2]}


def test_years_are_not_replaced_by_the_time_of_the_response(write_file):
    document = {"updated": ISO[0], "gdp": {str(1990 + index): a for index, a in enumerate(A)}}
    times = read_ticks(write_document(write_file, document))["time"].to_pylist()
    assert [time.year for time in times] == list(range(1990, 2020))


def test_directory_omits_a_response_without_rows(tmp_path):
    for day, rows in (1, RECORDS[:24]), (2, RECORDS[24:]), (3, []):
        (tmp_path / f"2024-01-0{day}.json").write_text(json.dumps({"data": rows}))
    assert get_tick_tuples(read_ticks(tmp_path, name="A")) == list_ticks({"A": A})


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"time": "2024-01-01", "price": 5, "fees": [{"type": "a", "fee": 1}]}', "A.json"),
        (
            '{"time": "2024-01-01", "price": 5, "fills": [{"time": "2024-01-02", "x": 1}]}',
            "A.jsonl",
        ),
        ('{"time": "2023\n{"time": "2024-01-01", "price": 5}\n', "A.json"),
        ("<header><a>x</a></header>\ntime,price\n2024-01-01,5\n", "A.csv"),
        ("<?xml version='1.0'?><!-- a --><html><table><tr><td>2024-01-01<td>5</table>", "A.xls"),
    ],
)
def test_other_formats_that_resemble_a_document(write_file, text, name):
    assert read_ticks(write_file(text, name), skip_bad=True)["value"].to_pylist() == [5]


@pytest.mark.parametrize("indent", [None, 1])
def test_directory_has_a_row_per_file(tmp_path, indent):
    for day in 1, 2:
        row = {"time": f"2024-01-0{day}", "price": day, "conditions": []}
        (tmp_path / f"2024-01-0{day}.json").write_text(json.dumps(row, indent=indent))
    assert read_ticks(tmp_path)["value"].to_pylist() == [1, 2]


def test_reads_a_deeply_nested_array(write_file):
    text = '{"a": [' * 49 + json.dumps({"data": RECORDS}) + "]}" * 49
    assert read_ticks(write_file(text))["value"].to_pylist() == A


def test_xml_has_the_encoding_that_it_declares(write_file):
    rows = "".join(f"<r t='{time}' name='Zürich' v='1'/>" for time in ISO)
    data = f"<?xml version='1.0' encoding='iso-8859-1'?><a>{rows}</a>".encode("latin-1")
    assert File(write_file(data)).find_keys() == ["Zürich"]


def test_levels_of_a_book_are_cells(write_file):
    books = [
        {"time": t, "bids": [[b, 5], [b - 1, 7]], "asks": [[a, 3], [a + 1, 9]]}
        for t, a, b in list_rows(ISO, A, B)
    ]
    ticks = read_ticks(write_document(write_file, books))
    assert ticks["value"].to_pylist() == pytest.approx(np.add(A, B) / 2)


def test_unrelated_arrays_are_sheets(write_file):
    document = {"hourly": {"time": ISO, "wind": A}, "daily": {"time": ISO[::24], "rain": [1, 2]}}
    path = write_document(write_file, document | {"links": [{"rel": "next"}] * 101})
    assert File(path).keys == ["hourly", "daily"]
    assert "sheets skipped: 'links'" in File(path).chosen
    assert read_ticks(path, sheet="daily")["value"].to_pylist() == [1, 2]


def test_compressed_document_has_an_encoding(tmp_path):
    (path := tmp_path / "A.json.gz").write_bytes(
        gzip.compress(json.dumps(RECORDS).encode("utf-16"))
    )
    assert get_tick_tuples(read_ticks(path, encoding="utf-16")) == list_ticks({"A": A})


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        (json.dumps(RECORDS)[:-9], "invalid or truncated .* line 1"),
        ("<?xml version='1.0'?><a><b></a>", "invalid or truncated .mismatched tag"),
        ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
        ({"start": ISO[0], "step": 60, "values": A}, "no array of records"),
        ({"start": ISO[0], "step": 60, "values": A * 4}, "no array of records"),
        ([{"id": 1, "start": t, "step": 60, "values": A} for t in ISO], "no array of records"),
        (dict.fromkeys(ISO, ()), "no data rows|empty"),
        ({"time": ISO, "a": A, "b": B[1:]}, "'b' has 29 items, but there are 30 times"),
        ([*RECORDS, {"time": ISO[0], "price": "high"}], "row 31, column 'price'"),
    ],
    ids=range(9),
)
def test_rejects_invalid_document(write_file, document, problem):
    with pytest.raises(ReadError, match=problem):
        read_ticks(write_document(write_file, document, 1))


@pytest.mark.parametrize(
    ("module", "limit"), [(conversion, "MAX_DOCUMENT_LENGTH"), (tables, "MAX_CELLS")]
)
def test_rejects_document_over_a_limit(write_file, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 59)
    with pytest.raises(ReadError, match="than 59 "):
        read_ticks(write_document(write_file, {"data": RECORDS}))
