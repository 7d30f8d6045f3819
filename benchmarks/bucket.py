"""``dense10m`` with its input and output in a bucket, beside the local disk. The server shares the same cores."""

import os
import sys
from uuid import uuid4

from benchmarks.measure import NEARKIN, SCRATCH, THREADS, Contender, Measurement, measure, print_race, require, typical
from benchmarks.workloads import ratings_file
from nearkin.results.result import Result
from nearkin.storage import Location, locate
from sandbox import bucket
from sandbox.relay import relaying


def main(repeats: int) -> None:
    if bucket.program() is None:
        sys.exit(f"This needs SeaweedFS: {bucket.INSTALL}")
    file, folder = ratings_file("dense10m"), locate(str(SCRATCH / "bucket-out"))
    with bucket.serving() as endpoint:
        os.environ.update(bucket.environment(endpoint))
        top = locate(f"s3://{bucket.BUCKET}")
        (top / file.name).write_bytes(file.read_bytes())
        places = {
            "local disk": lambda: (locate(str(file)), folder),
            "bucket": lambda: (top / file.name, top / uuid4().hex),
        }
        # This run isn't timed, so it also compiles the kernels.
        with relaying(endpoint) as relay:
            _run(top / file.name, top / "counted", bucket.environment(relay.endpoint))
        rounds = [{name: _run(*place()) for name, place in places.items()} for _ in range(repeats)]
        lists = [Result.open(output).read("recommendations") for output in (folder, top / "counted")]
        require(lists[0].equals(lists[1]), "the recommendations in the bucket and on the disk")
    print_race("dense10m", {name: typical([one[name] for one in rounds]) for name in places})
    kinds = ", ".join(f"{count} {kind}" for kind, count in relay.requests.most_common())
    print(f"\nA run makes {relay.requests.total()} requests: {kinds}.", end=" ")
    print(f"It uploads {relay.sent_bytes / 2**20:.0f} MiB and downloads {relay.received_bytes / 2**20:.0f} MiB.")


def _run(ratings: Location, output: Location, environment: dict[str, str] | None = None) -> Measurement:
    output.remove()
    command = [NEARKIN, "recommend", str(ratings), "--output", str(output), "--threads", THREADS]
    return measure(Contender("Nearkin", command, SCRATCH / "unused"), environment)
