"""Times the streaming ingest of a small grid: many periods, and fetches that wait.

Usage: streaming.py [RHAIN]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RHAIN = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "target/release/rhain").resolve()
CONFIG = "{data_dir: data, plugins_dir: ., extent: {bbox: [0, 0, 4, 3]}}"
TEMPLATE = "{id: d, name: D, variable: v, period_type: daily, sync: {kind: temporal}, ingestion: {plugin: source}}"
SOURCE = """
fn periods(start, end) { period_ids(start, end, "daily").extract(0, PERIODS) }
fn fetch_period(id) { sleep(WAIT); sample().t2m.mean("time") + time(id).day }
"""


def seconds(periods: int, wait: float, concurrency: int, batch: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "datasets").mkdir()
        Path(folder, "datasets/d.yaml").write_text(TEMPLATE)
        Path(folder, "climate-service.yaml").write_text(CONFIG)
        constants = {"PERIODS": periods, "WAIT": wait, "MAX_CONCURRENCY": concurrency, "COMMIT_BATCH_SIZE": batch}
        declared = "".join(f"const {name} = {value};" for name, value in constants.items())
        Path(folder, "source.rhai").write_text(declared + SOURCE)
        start = time.perf_counter()
        words = ["datasets", "ingest", "d", "--start", "2020", "--end", "2024"]
        subprocess.run([RHAIN, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


if __name__ == "__main__":
    print(f"{'periods':>8}{'wait':>8}{'at once':>9}{'a commit':>10}{'seconds':>9}")
    for case in (417, 0.0, 4, 30), (417, 0.0, 4, 1), (100, 0.1, 4, 30), (100, 0.1, 10, 30):
        print("{:8}{:8}{:9}{:10}{:9.2f}".format(*case, statistics.median(seconds(*case) for _ in range(3))))
