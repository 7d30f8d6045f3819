"""A job is several JVMs that each load thousands of classes. Mapping those from an archive halves its start-up."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from configuration import HADOOP, class_archive, jars, java_home
from processes import run

_ANY_JOB = "org.apache.hadoop.mapreduce.lib.aggregate.ValueAggregatorJob"


def ensure_class_archive() -> None:
    """Run one small job on the running cluster, and archive the classes that its JVMs load."""
    archive = class_archive()
    if archive.exists():
        return
    print("Running a first job, to make later ones start faster", file=sys.stderr)
    with TemporaryDirectory(dir=archive.parent) as name:
        folder = Path(name)
        record = f"-Xmx400m -XX:CompressedClassSpaceSize=96m -XX:DumpLoadedClassList={folder}/%p.loaded"
        jvms = ("mapreduce.map.java.opts", "mapreduce.reduce.java.opts", "yarn.app.mapreduce.am.command-opts")
        data = f"/tmp/{folder.name}"
        run(HADOOP, "fs", "-put", __file__, f"{data}.in")
        run(
            *(HADOOP, _ANY_JOB, *(f"-D{jvm}={record}" for jvm in jvms)),
            *(
                "-Dmapreduce.client.progressmonitor.pollinterval=200",
                f"{data}.in",
                f"{data}.out",
                "1",
                "textinputformat",
            ),
            HADOOP_CLIENT_OPTS=record,
        )
        run(HADOOP, "fs", "-rm", "-r", f"{data}.*")

        # A line of a list may end in numbers that hold only for its own JVM. The last line may be cut short.
        lines = (line for file in folder.glob("*.loaded") for line in file.read_text().split("\n")[:-1])
        classes = dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)
        (folder / "classes").write_text("".join(f"{line}\n" for line in classes))
        run(
            *(java_home() / "bin" / "java", "-Xshare:dump", "-cp", f"{jars()}/*"),
            *(f"-XX:SharedClassListFile={folder}/classes", f"-XX:SharedArchiveFile={folder}/archive"),
        )
        (folder / "archive").replace(archive)
