import os
import subprocess
import sys

import numpy as np
import pytest

from nearkin.items.signals.taste import DIMENSIONS, _to_orthonormal, _turned
from tests.items.model.reference import tasteful
from tests.items.reference import table_rows, write_rows


@pytest.mark.parametrize(("items", "rank"), [(3, 1), (126, 100), (500, 20), (500, DIMENSIONS)])
def test_the_directions_are_orthonormal_and_span_the_same_space(items, rank):
    random = np.random.default_rng(0)
    vectors = (random.standard_normal((items, rank)) @ random.standard_normal((rank, DIMENSIONS))).astype(np.float32)
    found, expected = _turned(vectors, _to_orthonormal(vectors)), np.linalg.svd(vectors)[0][:, :rank]
    assert np.allclose(found.T @ found, np.diag(np.arange(DIMENSIONS) < rank), atol=1e-4)
    assert np.allclose(found @ found.T, expected @ expected.T, atol=1e-4)


@pytest.mark.parametrize("predict", ["days", "next"])
def test_an_older_processor_learns_the_same_trees(nearkin, tmp_path, monkeypatch, predict):
    """As the nodes of one cluster may be. These settings keep OpenBLAS and numpy from all newer instructions."""
    monkeypatch.undo()
    newer = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    older = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": newer}
    ratings = write_rows(tmp_path / "ratings.csv", tasteful(1, days=20))
    run = "recommend", ratings, "--ranker", "trees", "--keep-owned", "--predict", predict, "--output"
    subprocess.run([sys.executable, "-m", "nearkin", *run, tmp_path / "older"], env=older, check=True)
    nearkin(*run, tmp_path / "own")
    theirs, ours = (np.array(table_rows(tmp_path / name / "recommendations")) for name in ("older", "own"))
    # numpy's exp, which makes the scores, may differ in its last bit.
    assert len(ours) == 3000 and np.allclose(theirs, ours, rtol=1e-14, atol=0)
