"""A user's look-up on the results page, in a result of a million users and in one of two thousand. It needs Airflow.

``PAGE_SCALE=0.1`` takes that share of the million.
"""

import os
import subprocess
import time
from statistics import median, quantiles

import numpy as np

from benchmarks.measure import NEARKIN, SCRATCH, require
from benchmarks.workloads import WORKLOADS, ratings_file
from sandbox.home import AirflowHome
from sandbox.server import AirflowServer, free_port

_LOOK_UPS = 20


def main(repeats: int) -> None:
    scales = {"small": 0.002, "large": float(os.environ.get("PAGE_SCALE", "1"))}
    users = {name: int(WORKLOADS["wide10m"].users * scale) for name, scale in scales.items()}
    (config := SCRATCH / "page/nearkin.toml").parent.mkdir(parents=True, exist_ok=True)
    config.write_text(
        'root = ".."\n'
        + "".join(
            f'[pipelines.{name}]\nkind = "item_recommendations"\n'
            f'settings = {{ input = "{ratings_file("wide10m", scale).name}", output = "served-x{scale:g}" }}\n'
            for name, scale in scales.items()
        )
    )
    for name in scales:
        subprocess.run([NEARKIN, "recommend", "--config", config, "--pipeline", name], check=True, capture_output=True)
    server = AirflowServer(AirflowHome(config.parent / "airflow", config, free_port()))
    server.start()
    try:
        server.wait_for_dags(set(scales))
        client, random = server.client(), np.random.default_rng(0)

        def look_up(name: str) -> float:
            started = time.perf_counter()
            page = client.get(f"/nearkin/{name}/look-up", params={"user": int(random.integers(users[name])) + 1})
            require("<h3>History" in page.text, f"{page.url} shows no history")
            return 1000 * (time.perf_counter() - started)

        # The first request to the page imports it.
        client.get("/nearkin/")
        rounds = [[look_up(name) for name in scales] for _ in range(1 + repeats * _LOOK_UPS)]
    finally:
        server.stop()
    print("\n| users | first look-up, ms | median, ms | against the first row | 9 in 10 within, ms |")
    print("|--:|--:|--:|--:|--:|")
    least = median(times[0] for times in rounds[1:])
    for count, (first, *times) in zip(users.values(), zip(*rounds, strict=True), strict=True):
        usual, slow = median(times), quantiles(times, n=10)[-1]
        print(f"| {count:,} | {first:.0f} | {usual:.0f} | {usual / least:.2f}× | {slow:.0f} |")
