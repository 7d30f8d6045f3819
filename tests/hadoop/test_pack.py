import subprocess
import tarfile
from pathlib import Path

import nearkin as package

EVERY_STAGE = """
import lightgbm, openpyxl, scipy.linalg, nearkin.engines.hadoop.task, nearkin.storage.hdfs
from nearkin.friends.pipeline import FRIEND_RECOMMENDATIONS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.distances.pipeline import USER_DISTANCES
for pipeline in FRIEND_RECOMMENDATIONS, ITEM_RECOMMENDATIONS, USER_DISTANCES:
    for stage in (*pipeline.stages, *pipeline.on_demand):
        stage.load()
print(lightgbm.__file__)
"""


def test_a_packed_python_imports_every_stage(nearkin, tmp_path):
    nearkin("pack", tmp_path / "python.tar")
    with tarfile.open(tmp_path / "python.tar") as tar:
        tar.extractall(tmp_path, filter="data")
    environment = {"PYTHONPATH": Path(package.__file__).parents[1]}
    found = subprocess.check_output([tmp_path / "bin/python", "-c", EVERY_STAGE], env=environment, text=True)
    assert found.startswith(f"{tmp_path}/packages/")
