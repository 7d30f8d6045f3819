import ast
import json
import subprocess
import sys
import textwrap

from sandbox.home import PROJECT, AirflowHome
from tests.items.reference import both_tables
from tests.items.test_exactness import movietweetings_reference

ITEMS = """
[pipelines.films]
kind = "item_recommendations"
settings.input = "ratings.dat.gz"
airflow.retries = 0
"""


def test_movietweetings_through_the_dag(make_site, nearkin, shared, tmp_path):
    site, file = make_site(ITEMS), shared / "data/movietweetings/ratings.dat.gz"
    site.root.mkdir()
    (site.root / file.name).write_bytes(file.read_bytes())
    run = site.run("films")
    assert run.succeeded, run.log
    nearkin("recommend", file, "--output", tmp_path / "by-hand")
    assert both_tables(site.root / "results/films") == both_tables(tmp_path / "by-hand")
    assert both_tables(site.root / "results/films") == movietweetings_reference(file)
    for task, counters in json.loads(nearkin("show", tmp_path / "by-hand", "--counters").out).items():
        assert run.xcom[task]["return_value"] == counters
        assert run.xcom[task].items() >= counters.items()


def test_the_shipped_dags_are_wired_as_designed_and_parse_light(tmp_path):
    script = """
        import json, runpy, sys
        from pathlib import Path
        from nearkin_airflow.deployment import Deployment
        dags, make = [], Deployment._empty_dag
        Deployment._empty_dag = lambda *arguments: dags.append(make(*arguments)) or dags[-1]
        for file in Path("dags").glob("*.py"):
            runpy.run_path(str(file))
        print(json.dumps({
            "forms": [[bool(dag.params), any(task.params for task in dag.tasks)] for dag in dags],
            "heavy": sorted({"numba", "pyarrow", "scipy", "matplotlib"} & sys.modules.keys()),
            "dags": {
                dag.dag_id: {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
                for dag in dags
            },
        }))
    """
    environment = AirflowHome(tmp_path, PROJECT / "nearkin.toml").environment
    command = [sys.executable, "-c", textwrap.dedent(script)]
    parsed = json.loads(subprocess.check_output(command, env=environment, cwd=PROJECT, text=True).splitlines()[-1])
    assert parsed["heavy"] == []
    assert parsed["forms"] == [[True, False]] * 3
    items = parsed["dags"]["item_recommendations"]
    assert items["join"] == ["split_preferences_committed", "wrap_columns_committed"]
    assert items["split_preferences"] == ["user_vectors_committed"]
    assert "user_vectors_committed" in items["cooccurrence"]
    for tasks in parsed["dags"].values():
        for stage in tasks.keys() - {"wait_for_input", "plan", "publish"}:
            assert stage.endswith("_committed") or tasks[f"{stage}_committed"] == [stage]


def test_only_airflows_public_interface_is_imported():
    public = {
        "airflow.sdk",
        "airflow.sdk.exceptions",
        "airflow.plugins_manager",
        "airflow.timetables.base",
        "airflow.timetables.trigger",
        "airflow.dag_processing.bundles.local",
        "airflow.listeners",
    }
    files = [*PROJECT.glob("plugins/**/*.py"), *PROJECT.glob("dags/*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {module for module in modules if module.split(".")[0] == "airflow"} == public
