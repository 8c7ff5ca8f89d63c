"""How long the HTML page of a large job takes to write, and to open in headless Chromium."""

import random
import tempfile
import time
from pathlib import Path

from hwmon.report.formats import render
from hwmon.report.style import Style
from hwmon.result import Node
from tests.browser import open_browser
from tests.report.samples import parallel, result
from tests.support import wait_until

RANKS, THREADS, REGIONS = 50, 20, 100
AFTER_A_PAINT = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def large_result():
    """Made up, since what matters is its size. Every thread runs in every region."""
    chance, regions = random.Random(1), []
    for number in range(REGIONS):
        region = parallel([chance.uniform(10, 90) for _ in range(RANKS * THREADS)], f"region{number}")
        threads = (thread._replace(rank=n // THREADS) for n, thread in enumerate(region.threads))
        regions.append(region._replace(threads=tuple(threads)))
    paths = [("region0",), *(("region0", region.name) for region in regions[1:])]
    totals = (region.total for region in regions)
    tree = (
        Node(path, each.calls, each.wall_ns, each.counts) for path, each in zip(paths, totals, strict=True)
    )
    return result(*regions, tree=tuple(tree))


def main():
    large = large_result()
    with tempfile.TemporaryDirectory() as directory, open_browser() as browser:
        path = Path(directory) / "page.html"
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
        began, cpu_before = time.perf_counter(), time.process_time()
        path.write_text(render(large, Style(format="html"), None, None))
        written, writing = time.perf_counter(), time.process_time() - cpu_before
        browser.get(path.as_uri())
        wait_until(lambda: browser.find_elements("css selector", ".heat table"), "the threads are drawn")
        browser.execute_async_script(AFTER_A_PAINT)
        opened = time.perf_counter()
        metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        opening = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
        print(
            f"{RANKS * THREADS:,} threads by {REGIONS} regions: {path.stat().st_size / 1e6:.1f} MB, "
            f"written in {written - began:.1f} s ({writing:.1f} s on a CPU), "
            f"opened in {opened - written:.1f} s (the page's main thread {opening:.1f} s on a CPU)"
        )


if __name__ == "__main__":
    main()
