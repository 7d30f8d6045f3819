"""``nearkin serve`` with a million users and a ranker, against an empty endpoint of the same server. It needs wrk.

``SERVE_USERS`` and ``SERVE_ITEMS`` set the size, and ``SERVE_SECONDS`` the length of each measurement.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import NEARKIN, SCRATCH
from benchmarks.workloads import orders_file

_CONNECTIONS, _REQUESTS, _STEPS, _GIVEN, _PRICES = 32, 20_000, 5, 200, 20
_MODEL = "--similarity", "rp3beta", "--ranker", "trees", "--keep-owned", "--repeats", "sum"
# Requests are made beforehand, so that wrk spends the same on each kind.
_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    local is_body = line:sub(1, 1) == "{"
    requests[#requests + 1] = is_body and wrk.format("POST", "/recommendations", nil, line) or wrk.format("GET", line)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local errors = summary.errors
  print("figures", summary.requests, summary.duration, latency:percentile(90), latency:percentile(99),
        errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


def main(repeats: int) -> None:
    users, items = int(os.environ.get("SERVE_USERS", 1_000_000)), int(os.environ.get("SERVE_ITEMS", 300_000))
    output, seconds = SCRATCH / f"served-{users}-{items}", os.environ.get("SERVE_SECONDS", "5")
    if not (output / "model").exists():
        subprocess.run([NEARKIN, "recommend", orders_file(users, items), "--output", output, *_MODEL], check=True)
    kinds, catalogue = _write_requests(output, users), _write_catalogue(output)
    (script := SCRATCH / "requests.lua").write_text(_SCRIPT)

    def measured(server: int, url: str, connections: int) -> list[list[float]]:
        wrk = ["wrk", "-t1", f"-d{seconds}s", "--timeout", "30s", f"-c{connections}", "-s", str(script), url, "--"]
        return [_figures([*wrk, str(file)], server) for file in kinds.values()]

    with served(output, "--catalogue", catalogue) as (server, url, ready):
        rounds = {count: [measured(server, url, count) for _ in range(repeats)] for count in (_CONNECTIONS, 1)}
        held, peak = (_mebibytes(server, "status", name) for name in ("VmRSS", "VmHWM"))
    with served(output, "--catalogue", catalogue, "--workers", 2) as (server, url, _):
        measured(server, url, _CONNECTIONS)
        workers = [worker for starter in psutil.Process(server).children() for worker in starter.children()]
        # Its part of what is in no file: all of its own, and a share of what it was forked with.
        own = max(_mebibytes(worker.pid, "smaps_rollup", "Pss_Anon") for worker in workers)
    print(f"\n### {users:,} users, {items:,} items, {_CONNECTIONS} connections\n")
    print("| request | a second | of the empty one | p99, ms | CPU, µs | p90 alone, ms | times the empty one |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    busy, alone = (np.median(figures, axis=0) for figures in rounds.values())
    for name, (rate, _, p99, cpu), (_, p90, _, _) in zip(kinds, busy, alone, strict=True):
        together = f"{rate:,.0f} | {rate / busy[0, 0]:.0%} | {p99 / 1000:.1f} | {cpu:.0f}"
        print(f"| {name} | {together} | {p90 / 1000:.2f} | {p90 / alone[0, 1]:.1f} |")
    print(f"\nReady in {ready:.1f} s. It holds {held:,} MiB, and its peak was {peak:,} MiB.")
    print(f"With --workers 2, a worker has {own:,} MiB of its own.")


@contextmanager
def served(*arguments: object) -> Iterator[tuple[int, str, float]]:
    """The server's process and URL, and the seconds until it answered."""
    started, command = time.perf_counter(), [NEARKIN, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            yield server.pid, server.stderr.readline().split()[-1], time.perf_counter() - started
        finally:
            server.terminate()


def _write_catalogue(output: Path) -> Path:
    ids = pq.read_table(output / "items")["item"]
    prices = np.random.default_rng(0).integers(100, 10_000, len(ids)) / 100
    pq.write_table(pa.table({"item": ids, "price": prices}), file := SCRATCH / "prices.parquet")
    return file


def _write_requests(output: Path, users: int) -> dict[str, Path]:
    """A path or a body on each line. Users are drawn evenly, and items by their popularity."""
    random, table = np.random.default_rng(0), pq.read_table(output / "items")
    shares = table["share"].to_numpy()

    def drawn(count: int) -> list[list[int]]:
        return random.choice(table["item"].to_numpy(), (_REQUESTS, count), p=shares / shares.sum()).tolist()

    def visits() -> list[dict[str, object]]:
        return [{"events": [{"item": item} for item in items]} for items in drawn(_STEPS)]

    def of_users(bodies: list[dict[str, object]]) -> list[dict[str, object]]:
        return [body | {"user": int(random.integers(1, users + 1))} for body in bodies]

    requests = {
        "empty: `/ping`": ["/ping"] * _REQUESTS,
        "a user's published list": [f"/recommendations?user={one}" for one in random.integers(1, users + 1, _REQUESTS)],
        f"a visit of {_STEPS} items": visits(),
        f"a user with {_STEPS} fresh events": of_users(visits()),
        f"ordering {_GIVEN} items for a user": of_users(
            [{"among": list(dict.fromkeys(items))[:_GIVEN]} for items in drawn(2 * _GIVEN)]
        ),
        f"a visit under one of {_PRICES} price limits": [
            visit | {"only": [f"price<{5 * random.integers(1, _PRICES + 1)}"]} for visit in visits()
        ],
    }
    files = {name: SCRATCH / f"requests-{number}.txt" for number, name in enumerate(requests)}
    for name, file in files.items():
        file.write_text("\n".join(one if isinstance(one, str) else json.dumps(one) for one in requests[name]))
    return files


def _mebibytes(process: int, file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{process}/{file}").read_text())[0]) >> 10


def _figures(command: list[str], server: int) -> list[float]:
    """Requests a second, and in microseconds their 90th and 99th percentiles, and the server's time for each."""
    before = _cpu_seconds(server)
    printed = subprocess.check_output(command, text=True).partition("figures")[2]
    requests, duration, *latencies, errors = map(float, printed.split())
    if errors:
        sys.exit(f"{errors:.0f} requests failed.")
    return [requests / duration * 1e6, *latencies, (_cpu_seconds(server) - before) / requests * 1e6]


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
