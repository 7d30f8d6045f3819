"""Runs jobs as Pydoop jobs on YARN, where ``placing`` says. Of those, only the tasks' reports come back here."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any
from uuid import uuid4

from nearkin.contract.budget import Budget
from nearkin.contract.engine import Engine, JobResult
from nearkin.contract.job import Job
from nearkin.contract.progress import Progress
from nearkin.contract.task import TaskReport
from nearkin.contract.work import Destination
from nearkin.engines.hadoop.bundle import Order
from nearkin.engines.hadoop.client import Client, JobState, Submission
from nearkin.engines.hadoop.placing import Containers, Needs
from nearkin.engines.hadoop.scratch import Exit, Failure, Outcome, Scratch, task_name
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.engines.hadoop.submitting import Submitter
from nearkin.engines.local.engine import LocalEngine
from nearkin.errors import CancelledError, InputError, NearkinError
from nearkin.storage import Location
from nearkin.storage.hdfs import HdfsLocation

_POLL_SECONDS = 0.2
_LONG_WAIT_SECONDS = 60
_COLLECTING_THREADS = 8
_DRIVER_THREADS = 2


class _MayPassError(NearkinError):
    """A job failed, but by no fault of its own, and nobody killed it."""


class HadoopEngine(Engine):
    def __init__(self, budget: Budget, settings: HadoopSettings, owner: str) -> None:
        self._client = Client(settings)
        self._submitter = Submitter(self._client, settings)
        self._driver = LocalEngine(replace(budget, workers=min(budget.workers, _DRIVER_THREADS)))
        self._always_containers = settings.always_containers
        self._budget = budget
        self._timeout = settings.timeout
        self._owner = owner
        self._cancelled = Event()

    def cancel(self) -> None:
        self._cancelled.set()
        self._driver.cancel()

    def run(self, job: Job[Any], destination: Destination, progress: Progress) -> JobResult:
        self._check_not_cancelled()
        if not isinstance(destination.folder, HdfsLocation):
            raise InputError("The hadoop engine writes to HDFS. Give an hdfs:// URL as the root, or as the output.")
        splits = job.splits()
        needs = Needs.of(job, splits)
        if not self._always_containers:
            if job.is_bookkeeping and needs.is_small:
                return self._driver.run(job, destination, progress)
            if master := needs.in_master(self._budget):
                try:
                    return self._run_on_yarn(job, splits, master, destination, progress)
                except _MayPassError as error:
                    progress.tell(f"{error}\nIt ran inside its application master, and now gets containers.")
        return self._run_on_yarn(job, splits, needs.in_containers(self._budget), destination, progress)

    def _run_on_yarn(
        self, job: Job[Any], splits: Sequence[Any], containers: Containers, destination: Destination, progress: Progress
    ) -> JobResult:
        scratch = Scratch(destination.folder / f"_job-{uuid4().hex}")
        order = Order(job, destination.fingerprint, scratch, destination.plan)

        # The marker stands while a job may be running, so it tells a retry to look for one.
        # It is named like a draft, and is kept as long.
        stage_folder = destination.folder.parent
        tag = f"nearkin-{hashlib.sha256(f'{self._owner} {stage_folder}'.encode()).hexdigest()[:24]}"
        marker = stage_folder / f".{destination.fingerprint}.{tag}"
        if marker.exists():
            for leftover in self._client.unfinished_jobs(tag):
                progress.tell(f"Killing {leftover}, which an earlier try left running.")
                self._client.kill(leftover)
        marker.write_bytes(b"")

        submission = None
        try:
            with self._submitter.submit(order, splits, containers, f"{job.name} for {self._owner}", tag) as submission:
                self._watch(submission, order, progress)
            return _collect(order.scratch, containers, destination.folder, submission.state)
        finally:
            if submission is None or self._ensure_ended(submission, progress):
                with suppress(OSError):  # it must not hide why the job failed
                    marker.remove()
            order.scratch.folder.remove()

    def _check_not_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError("The run was stopped.")

    def _watch(self, submission: Submission, order: Order, progress: Progress) -> None:
        state, name = submission.state, order.job.name
        started = time.monotonic()
        url, percent, failed_attempts, told_of_wait = None, None, 0, False
        while submission.follow(_POLL_SECONDS):
            self._check_not_cancelled()
            waited = time.monotonic() - started
            if state.url is None and waited > self._timeout:
                raise NearkinError(f"YARN is unreachable: no answer in {self._timeout:g} seconds.\n{_log(state)}")
            if state.url is not None and state.url != url:
                progress.link(url := state.url)
            if state.percent is None and waited > _LONG_WAIT_SECONDS and not told_of_wait:
                told_of_wait = True
                progress.tell(f"{name} is waiting for room in its YARN queue: {url}")
            if state.percent is not None and state.percent != percent:
                percent = state.percent
                progress.advance(name, percent[0] / 100, percent[1] / 100 if order.job.reduces else None)
            if len(state.failed_attempts) > failed_attempts:
                failed_attempts = len(state.failed_attempts)
                failures = order.scratch.failures()
                if any(failure.is_final for failure in failures):
                    raise _explain(name, state, failures)
                progress.tell(f"{state.failed_attempts[-1]} failed, and Hadoop will try that task again.")
        if not submission.succeeded():
            raise _explain(name, state, order.scratch.failures())

    def _ensure_ended(self, submission: Submission, progress: Progress) -> bool:
        submission.abandon()
        state = submission.state
        if state.job is None or state.ended:
            return True
        try:
            self._client.kill(state.job)
        except NearkinError as error:
            if state.url is not None:  # else YARN never accepted it
                progress.tell(f"{state.job} may still be running, since it couldn't be killed. {error}")
            return False
        return True


def _log(state: JobState) -> str:
    return "\n".join(["Hadoop's client said:", *state.last_lines])


def _explain(name: str, state: JobState, failures: list[Failure]) -> NearkinError:
    for failure in failures:
        if failure.status == Exit.BAD_INPUT:
            return InputError(failure.text)
    heading = f"{name} failed on YARN" + (f" ({state.url})." if state.url else ".")
    if final := [failure for failure in failures if failure.is_final]:
        return NearkinError(f"{heading}\n{final[0].text}")
    kind = _MayPassError if any("failed with state FAILED" in line for line in state.last_lines) else NearkinError
    return kind("\n".join([heading, _log(state), *(failure.text for failure in failures[-1:])]))


def _collect(scratch: Scratch, containers: Containers, destination: Location, state: JobState) -> JobResult:
    def outcomes(kind: str, count: int) -> list[Outcome]:
        with ThreadPoolExecutor(_COLLECTING_THREADS) as pool:
            return list(pool.map(lambda n: scratch.collect(task_name(kind, n), destination), range(count)))

    mappers, reducers = outcomes("m", containers.mappers), outcomes("r", containers.reducers)
    counters = Counter({"JOBS": 1, "SHUFFLE_BYTES": state.counters.get("REDUCE_SHUFFLE_BYTES", 0), **state.counters})
    for outcome in (*mappers, *reducers):
        counters.update(outcome.counters)
    return JobResult(list(_by_number(mappers).values()), _by_number(reducers), dict(counters))


def _by_number(outcomes: list[Outcome]) -> dict[int, TaskReport]:
    reports = {number: report for outcome in outcomes for number, report in outcome.reports.items()}
    return {number: reports[number] for number in sorted(reports)}
