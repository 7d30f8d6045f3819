"""Measures live answers: publishes a result, and asks it through ``recommend_many`` for each case's one wanted item."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.measure import NEARKIN, THREADS
from benchmarks.serve import served
from nearkin import api
from nearkin.results.result import Result
from nearkin.storage import locate

_REQUESTS_AT_ONCE = 2000


def run_nearkin(arguments: str, folder: Path) -> str:
    """What it prints when it runs in that folder."""
    command = [NEARKIN, *shlex.split(arguments), "--threads", str(THREADS)]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    return finished.stdout if finished.returncode == 0 else sys.exit(finished.stderr)


def require_same_over_http(output: str, requests: Sequence[dict[str, Any]]) -> None:
    """Exits unless a server gives every request the answer that it gets in process, to the last digit."""
    recommender, opener = api.open(output), build_opener(ProxyHandler({}))
    with served(output) as (_, url, _), ThreadPoolExecutor(32) as threads:

        def post(request: dict[str, Any]) -> Any:
            with opener.open(f"{url}/recommendations", json.dumps(request).encode()) as answer:
                return json.load(answer)

        for first in range(0, len(requests), _REQUESTS_AT_ONCE):
            some = requests[first : first + _REQUESTS_AT_ONCE]
            if list(threads.map(post, some)) != recommender.recommend_many(some):
                sys.exit("The server's answers differ from those in process.")
    print(f"All {len(requests):,} answers are the same over HTTP.", flush=True)


def measure_answers(arguments: str, folder: Path, cases: Sequence[tuple[dict[str, Any], Any]]) -> dict[str, Any]:
    """Given the arguments of ``recommend``, and requests with their wanted items. The report is like ``evaluate``'s."""
    ranks = []
    with TemporaryDirectory(prefix="nearkin-") as output:
        run_nearkin(f"recommend {arguments} --output {shlex.quote(output)}", folder)
        recommender, manifest = api.open(output), Result.open(locate(output)).manifest
        if "model" in manifest.tables:
            require_same_over_http(output, [request for request, _ in cases])
        for first in range(0, len(cases), _REQUESTS_AT_ONCE):
            requests, wanted = zip(*cases[first : first + _REQUESTS_AT_ONCE], strict=True)
            for answer, item in zip(recommender.recommend_many(requests), wanted, strict=True):
                listed = [str(entry["item"]) for entry in answer["items"]]
                ranks.append(listed.index(str(item)) + 1 if str(item) in listed else np.inf)
    model = (manifest.stages["tune"].reported or {}).get("options", arguments)
    found = np.array(ranks)
    metrics = {"ndcg": 1 / np.log2(found + 1), "hit_rate": found < np.inf, "mrr": 1 / found}
    return {
        "model": model + " --ranker trees" * ("model" in manifest.tables),
        "methods": {"model": {name: float(values.mean()) for name, values in metrics.items()}},
    }
