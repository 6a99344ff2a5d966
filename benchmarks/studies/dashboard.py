"""What the dashboard costs behind a million rows of the pair monitor, on a simulated market.

Run it with `python -m benchmarks.studies.dashboard page` or `engine`. It needs Playwright and
Chromium. `page` times opening and zooming, on 10,000 rows repeated with shifted times. `engine`
computes every row, and compares its CPU time with and without a page while ticks arrive steadily.
"""

import asyncio
import contextlib
import shutil
import statistics
import sys
import time
from collections.abc import AsyncIterator, Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from playwright.async_api import Page, async_playwright

import streamts as st
from streamts.app.dashboard import Dashboard

ROW_COUNT, LIVE_ROW_COUNT = 1_000_000, 100_000
BATCH_TICKS, BATCH_INTERVAL = 20, 0.1  # 100 rows per second
PHASE_SECONDS, PHASE_COUNT, OPEN_COUNT = 20, 2, 3
REPEATED_ROW_COUNT = 10_000
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
WAIT_FOR_CHARTS = """async () => {
    while (!document.querySelector("#panels .legend b")) await new Promise(requestAnimationFrame);
    return performance.now();
}"""
# For each zoom step: the milliseconds until it is drawn, and until its detailed data has arrived.
MEASURE_ZOOM = """async () => {
    const steps = [], parse = JSON.parse;
    for (const key of "++++----") {
        const start = performance.now();
        const answer = new Promise((resolve) => {
            JSON.parse = (text) => {
                const message = parse(text);
                if (message.series) resolve(performance.now());
                return message;
            };
        });
        document.dispatchEvent(new KeyboardEvent("keydown", {key}));
        await new Promise(requestAnimationFrame);
        steps.push([performance.now() - start, await answer - start]);
        await new Promise((resolve) => setTimeout(resolve, 50));
    }
    return steps;
}"""


async def measure_cpu_fraction(
    queue: asyncio.Queue[pa.RecordBatch], batches: Iterator[pa.RecordBatch]
) -> float:
    cpu_start, start = time.process_time(), time.monotonic()
    for step in range(1, round(PHASE_SECONDS / BATCH_INTERVAL) + 1):
        queue.put_nowait(next(batches))
        await asyncio.sleep(start + step * BATCH_INTERVAL - time.monotonic())
    return (time.process_time() - cpu_start) / (time.monotonic() - start)


async def open_dashboard(page: Page, url: str) -> float:
    """Return the milliseconds from the start of the navigation until the charts are drawn."""
    await page.goto(url, wait_until="commit")
    return float(await page.evaluate(WAIT_FOR_CHARTS))


@contextlib.asynccontextmanager
async def launch_page() -> AsyncIterator[Page]:
    async with async_playwright() as playwright:
        path = shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield await browser.new_page(viewport={"width": 1440, "height": 900})


async def measure_page() -> None:
    ticks = st.simulate.market(REPEATED_ROW_COUNT, 3, 0.7, seed=1).ticks("1s")
    [batch] = st.pair_monitor("x", "y", "1s").run(ticks).combine_chunks().to_batches()
    dashboard = Dashboard(port=0)
    await dashboard.open(batch.schema)
    for seconds in range(0, ROW_COUNT, REPEATED_ROW_COUNT):
        times = pc.add(batch["time"], pa.scalar(seconds, pa.duration("s")))
        await dashboard.write(batch.set_column(0, batch.schema.field(0), times))
    async with launch_page() as page:
        open_times = [await open_dashboard(page, dashboard.url) for _ in range(OPEN_COUNT)]
        print(f"Open, in ms: {', '.join(f'{milliseconds:.0f}' for milliseconds in open_times)}")
        steps = await page.evaluate(MEASURE_ZOOM)
        drawn, detailed = map(statistics.median, zip(*steps, strict=True))
        print(f"Zoom, median: drawn in {drawn:.0f} ms, with new detail in {detailed:.0f} ms")
    await dashboard.close()


async def measure_engine() -> None:
    ticks = st.simulate.market(ROW_COUNT + LIVE_ROW_COUNT, 3, 0.7, seed=1).ticks("100ms")
    dashboard, queue = Dashboard(port=0), asyncio.Queue[pa.RecordBatch]()

    async def read_queue() -> AsyncIterator[pa.RecordBatch]:
        while True:
            yield await queue.get()

    graph = st.pair_monitor("x", "y", "100ms", idle_after="1h")
    async with graph.stream(read_queue(), sinks=dashboard) as run, launch_page() as page:
        dashboard.attach(run)
        completion = asyncio.create_task(run.wait())
        for batch in ticks[: 2 * ROW_COUNT + 100].to_batches(50_000):
            queue.put_nowait(batch)
        while run.stats.emitted_rows < ROW_COUNT:  # noqa: ASYNC110 (there is no event for this)
            await asyncio.sleep(0.5)
        live_batches = iter(ticks[2 * ROW_COUNT + 100 :].to_batches(BATCH_TICKS))
        for _ in range(PHASE_COUNT):
            await page.goto("about:blank")
            without_page = await measure_cpu_fraction(queue, live_batches)
            await open_dashboard(page, dashboard.url)
            with_page = await measure_cpu_fraction(queue, live_batches)
            print(f"CPU, of one core: {without_page:.1%} without a page, {with_page:.1%} with one")
        start = time.process_time()
        size = len(msgspec.msgpack.encode(await dashboard.commit()))
        milliseconds = 1000 * (time.process_time() - start)
        print(f"Checkpoint: {size / 2**20:.1f} MiB, in {milliseconds:.0f} ms of CPU")
    await completion


if __name__ == "__main__":
    [study] = sys.argv[1:]
    asyncio.run({"page": measure_page, "engine": measure_engine}[study]())
