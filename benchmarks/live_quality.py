"""Measures live answers: publishes a result, and asks it through ``recommend_many`` for each case's one wanted item."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.measure import NEARKIN, THREADS
from nearkin import api
from nearkin.results.result import Result
from nearkin.storage import locate

_REQUESTS_AT_ONCE = 2000


def run_nearkin(arguments: str, folder: Path) -> str:
    """What it prints when it runs in that folder."""
    command = [NEARKIN, *shlex.split(arguments), "--threads", str(THREADS)]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    return finished.stdout if finished.returncode == 0 else sys.exit(finished.stderr)


def measure_answers(arguments: str, folder: Path, cases: Sequence[tuple[dict[str, Any], Any]]) -> dict[str, Any]:
    """Given the arguments of ``recommend``, and requests with their wanted items. The report is like ``evaluate``'s."""
    ranks = []
    with TemporaryDirectory(prefix="nearkin-") as output:
        run_nearkin(f"recommend {arguments} --output {shlex.quote(output)}", folder)
        recommender, manifest = api.open(output), Result.open(locate(output)).manifest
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
