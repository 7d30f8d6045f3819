"""Hadoop's client command: it submits a Pydoop job, reports on it, and kills it."""

import os
import re
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from tempfile import NamedTemporaryFile
from threading import Thread
from typing import IO
from xml.sax.saxutils import escape

from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.errors import InputError, NearkinError

_SUBMITTER = "it.crs4.pydoop.mapreduce.pipes.Submitter"
_JOBS = "org.apache.hadoop.mapred.JobClient"
_APPLICATIONS = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"
_SECRET = re.compile(
    r"(secret|password|passwd|\.pass|credential|token|(access|encryption|private)\.key)$|secret.?key|account\.key",
    re.IGNORECASE,
)
_REMEDIES = {
    "beyond the 'VIRTUAL' memory limit": (
        "YARN killed a container for its virtual memory. Raise container_memory under [hadoop], "
        "or have yarn.nodemanager.vmem-pmem-ratio raised on the nodes."
    ),
    "beyond the 'PHYSICAL' memory limit": (
        "YARN killed a container for its memory. Raise container_memory under [hadoop]."
    ),
    "UnsupportedClassVersionError": (
        "Pydoop's jar is for a newer Java than the cluster's. Build it again with hadoop/install-pydoop."
    ),
    "Client cannot authenticate via": "Hadoop's client has no Kerberos ticket. Get one with kinit.",
}


def secret_names(properties: Mapping[str, str]) -> list[str]:
    return [name for name in properties if _SECRET.search(name)]


class Client:
    def __init__(self, settings: HadoopSettings) -> None:
        command = shutil.which(settings.command)
        if command is None:
            raise InputError(
                f"The hadoop engine needs Hadoop's client, and there is no command {settings.command}. "
                "Put it on the PATH, or set command under [hadoop]."
            )
        self._command = command
        self._settings = settings
        self._secrets = {f"NEARKIN_SECRET_{n}": name for n, name in enumerate(secret_names(settings.properties))}
        """The properties that reach the client through its environment, by variable."""

    def version(self) -> str:
        return self._ask("version").partition("\n")[0]

    def submit(self, title: str, jar: str, properties: Mapping[str, str], arguments: Sequence[str]) -> "Submission":
        file = self._configuration(properties)
        # Pydoop names the job itself, which only -D overrules.
        options = ["-conf", file.name, "-D", f"mapreduce.job.name={title}", "-jar", jar]
        return Submission(self._start("jar", jar, _SUBMITTER, *options, *arguments), file)

    def kill(self, job: str) -> None:
        with self._configuration({}) as file:
            self._ask(_JOBS, "-conf", file.name, "-kill", job)

    def unfinished_jobs(self, tag: str) -> list[str]:
        with self._configuration({}) as file:
            options = ["-conf", file.name] if self._settings.properties else []
            # Hadoop 3 takes the first word for the verb. Hadoop 2 reads options only ahead of it.
            hadoop_2 = options and self.version().startswith("Hadoop 2.")
            words = [*options, "application"] if hadoop_2 else ["application", *options]
            listing = self._ask(_APPLICATIONS, *words, "-list", "-appTags", tag)
        return [f"job_{number}" for number in re.findall(r"^\s*application_(\d+_\d+)\s", listing, re.MULTILINE)]

    def _configuration(self, properties: Mapping[str, str]) -> IO[bytes]:
        """A private file, since every user can read a process's arguments, and their length is limited.

        Hadoop copies a job's properties to HDFS and to its history, so a secret is only named here.
        """
        named = {name: f"${{env.{variable}}}" for variable, name in self._secrets.items()}
        file = NamedTemporaryFile(suffix=".xml")  # noqa: SIM115
        file.write(_as_xml({**properties, **self._settings.properties, **named}))
        file.flush()
        return file

    def _start(self, *arguments: str) -> subprocess.Popen[str]:
        secrets = {variable: self._settings.properties[name] for variable, name in self._secrets.items()}
        # It mostly waits, so the optimising compiler would only slow its start.
        java = f"-XX:TieredStopAtLevel=1 {os.environ.get('HADOOP_CLIENT_OPTS', '')}"
        # In a session of its own, a kill that is under way outlives the end of this process's group.
        return subprocess.Popen(
            [self._command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | secrets | {"HADOOP_ROOT_LOGGER": "INFO,console", "HADOOP_CLIENT_OPTS": java},
            start_new_session=True,
        )

    def _ask(self, *arguments: str) -> str:
        with self._start(*arguments) as process:
            try:
                output, _ = process.communicate(timeout=self._settings.timeout)
            except subprocess.TimeoutExpired:
                _end(process)
                raise NearkinError(f"YARN is unreachable: no answer in {self._settings.timeout:g} seconds.") from None
        if process.returncode:
            raise NearkinError(f"Hadoop's client failed:\n{output.strip()}")
        return output


def _as_xml(properties: Mapping[str, str]) -> bytes:
    entries = "".join(
        f"<property><name>{escape(name)}</name><value>{escape(value)}</value></property>"
        for name, value in properties.items()
    )
    return f"<configuration>{entries}</configuration>".encode()


def _end(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class JobState:
    """What the client's log has said so far."""

    job: str | None = None
    """Known from just before YARN hears of the job."""
    url: str | None = None
    percent: tuple[int, int] | None = None
    """Of the mappers and of the reducers, once the job runs."""
    failed_attempts: list[str] = field(default_factory=list)
    ended: bool = False
    counters: dict[str, int] = field(default_factory=dict)
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=25))
    _in_counters: bool = False

    def read(self, line: str) -> None:
        line = line.rstrip()
        if self._in_counters and line.startswith("\t"):
            name, _, value = line.rpartition("=")
            # A stage adds up its jobs' counters, which makes nonsense of a peak.
            if value.isdigit() and not name.lstrip().startswith("Peak"):
                self.counters["_".join(re.findall(r"[A-Z0-9]+", name.upper()))] = int(value)
            return
        self._in_counters = re.search(r"Counters: \d+$", line) is not None
        if found := re.search(r"Submitting tokens for job: (job_\w+)", line):
            self.job = found[1]
        elif found := re.search(r"The url to track the job: (\S+)", line):
            self.url = found[1]
        elif found := re.search(r" map (\d+)% reduce (\d+)%", line):
            self.percent = int(found[1]), int(found[2])
        elif found := re.search(r"Task Id : (attempt_\w+), Status : FAILED", line):
            self.failed_attempts.append(found[1])
        elif line and not self._in_counters and not re.match(r"\s+(at |\.\.\. \d+ more|\|- )", line):
            self.ended |= re.search(r"Job job_\w+ (completed successfully|failed with state)", line) is not None
            self.last_lines.append(line[:2000])
            self.last_lines.extend(remedy for sign, remedy in _REMEDIES.items() if sign in line)


class Submission:
    """The client process of one job. It lives until the job ends, but ending it doesn't end the job."""

    def __init__(self, process: subprocess.Popen[str], properties_file: IO[bytes]) -> None:
        self.state = JobState()
        self._properties_file = properties_file
        self._process = process
        self._lines: SimpleQueue[str | None] = SimpleQueue()
        self._exhausted = False
        Thread(target=self._pump, name="nearkin-hadoop-client", daemon=True).start()

    def follow(self, seconds: float) -> bool:
        """Take in the next line, if one comes in time. False once the client has no more to say."""
        with suppress(Empty):
            line = None if self._exhausted else self._lines.get(timeout=seconds)
            if line is None:
                self._exhausted = True
            else:
                self.state.read(line)
        return not self._exhausted

    def succeeded(self) -> bool:
        return self._process.wait() == 0

    def abandon(self) -> None:
        _end(self._process)
        self._properties_file.close()
        while self.follow(1):
            pass

    def _pump(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)
