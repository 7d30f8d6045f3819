"""What Hadoop's client command is given, and what is made of its log."""

import json
import sys

import pytest

from nearkin.engines.hadoop.client import Client, JobState
from nearkin.engines.hadoop.settings import HadoopSettings

RECORDER = f"""#!{sys.executable}
import json, os, sys
words = sys.argv[1:]
if words == ["version"]:
    print("Hadoop", os.environ["VERSION"])
else:
    file = open(words[words.index("-conf") + 1]).read()
    with open(sys.argv[0] + ".calls", "a") as calls:
        print(json.dumps([words, file, os.environ.get("NEARKIN_SECRET_0")]), file=calls)
"""


@pytest.mark.parametrize(("version", "place"), [("3.3.6", 1), ("2.10.2", 3)])
def test_a_secret_is_in_no_argument_or_file_and_the_verb_is_in_its_place(tmp_path, monkeypatch, version, place):
    monkeypatch.setenv("VERSION", version)
    (tmp_path / "hadoop").write_text(RECORDER)
    (tmp_path / "hadoop").chmod(0o755)
    properties = {"ssl.client.truststore.password": "hush", "mapreduce.job.priority": "HIGH"}
    client = Client(HadoopSettings(command=str(tmp_path / "hadoop"), properties=properties))
    client.unfinished_jobs("tag")
    client.kill("job_1_1")
    submission = client.submit("title", "pydoop.jar", {}, [])
    assert submission.succeeded()
    submission.abandon()

    calls = [json.loads(line) for line in (tmp_path / "hadoop.calls").read_text().splitlines()]
    assert len(calls) == 3 and calls[0][0].index("application") == place
    for words, file, secret in calls:
        assert "hush" not in f"{words}{file}" and secret == "hush"
        assert "<value>${env.NEARKIN_SECRET_0}</value>" in file and "<value>HIGH</value>" in file


def test_jobs_are_listed_whatever_the_properties(cluster):
    # The real command, which must also find the ResourceManager through a property that looks like a secret.
    address = cluster.properties["yarn.resourcemanager.address"]
    properties = {"yarn.resourcemanager.address": "${the.secret}", "the.secret": address}
    assert Client(HadoopSettings(properties=properties)).unfinished_jobs("no-such-tag") == []


def test_a_jar_for_a_newer_java_is_named():
    state = JobState()
    state.read("Error: java.lang.UnsupportedClassVersionError: it/crs4/pydoop/mapreduce/pipes/PipesMapper has been")
    assert "hadoop/install-pydoop" in state.last_lines[-1]
