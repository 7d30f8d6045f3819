"""A bucket as a file system, on a real S3 server."""

import io
import json
import os
import pickle
import ssl
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import count

import numpy as np
import pytest

from nearkin.errors import InputError, NearkinError
from nearkin.storage import locate
from nearkin.storage.buckets import client, clouds, lease, location, pacing
from nearkin.storage.buckets.login import Login
from sandbox.bucket import SECRET
from sandbox.relay import relaying
from tests.buckets import point_at
from tests.servers import free_port, make_certificates

pytest_plugins = ["tests.buckets"]


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(clouds, "_RETRIES", {"max_retries": 1})
    monkeypatch.setattr(client, "_PATIENT_SECONDS", 0)


def test_a_file_reads_back_whole_and_in_ranges(bucket, monkeypatch):
    monkeypatch.setattr(location, "_IN_MEMORY_BYTES", 2 << 20)
    monkeypatch.setattr(client, "_PART_BYTES", 5 << 20)
    data, file = np.random.default_rng(0).bytes(6 << 20), bucket / "a b%20#?é*" / "data"
    with file.writing() as writer:
        writer.write(data[:5])
        writer.write(np.frombuffer(data[5:], np.uint8).data)
        assert not file.exists()
    assert file == locate(str(file))
    assert file.stat() == file.parent.entries()[0]
    for start, stop in [(0, None), (3, 70), (9, 5 << 20), (len(data) - 2, len(data) + 9), (len(data) + 5, None)]:
        assert bytes(file.view(start, stop)) == data[start:stop]
    assert np.frombuffer(file.view(8, 80), np.uint8).ctypes.data % 64 == 8
    with file.open() as reader:
        assert reader.read(3) + reader.read(4 << 20) + reader.read() == data
        reader.seek(-4, io.SEEK_END)
        assert reader.read(100) == data[-4:]
    for largest in (0, len(data)):
        monkeypatch.setattr(client, "_LARGEST_COPY", largest)
        file.copy(bucket / f"copy-{largest}", len(data))
        assert (bucket / f"copy-{largest}").read_bytes() == data


def test_a_reader_never_mixes_two_versions_and_a_failed_writer_changes_nothing(bucket):
    (file := bucket / "file").write_bytes(bytes(1 << 20))
    with file.open() as reader, pytest.raises(OSError, match="changed meanwhile"):
        file.write_bytes(b"1" * (1 << 20))
        reader.read()
    with pytest.raises(ZeroDivisionError), file.writing() as writer:
        writer.write(b"half")
        writer.write(1 / 0)
    assert file.stat().size == 1 << 20


def test_absence(bucket):
    (bucket / "empty").write_bytes(b"")
    (bucket / "empty_$folder$").write_bytes(b"")
    assert bytes((bucket / "empty").view()) == (bucket / "empty").open().read() == b""
    assert [entry.name for entry in bucket.entries()] == ["empty"]
    assert (bucket / "none").stat() is None and (bucket / "empt").stat() is None
    assert (bucket / "none").entries() == []
    (bucket / "empt").remove()
    with pytest.raises(FileNotFoundError):
        (bucket / "none").open()
    assert bucket.stat().is_folder
    bucket.remove()
    assert not bucket.exists()


@pytest.mark.parametrize("size", [0, 10, 3 << 20, 5 << 20], ids=["empty", "in memory", "spilled", "too large"])
def test_a_checked_writer_stores_only_after_its_check(bucket, monkeypatch, size):
    monkeypatch.setattr(location, "_IN_MEMORY_BYTES", 2 << 20)
    monkeypatch.setattr(location, "_LARGEST_CONDITIONAL_BYTES", 4 << 20)
    data, file, seen = np.random.default_rng(0).bytes(size), bucket / "file", []
    with file.writing_checked(lambda: seen.append(file.read_bytes())) as writer:
        writer.write(data)
    assert (seen, file.read_bytes()) == ([b""], data)
    if 0 < size < 4 << 20:
        with pytest.raises(FileNotFoundError), file.writing_checked(bucket.remove) as writer:
            writer.write(data)
        assert not bucket.files()


def test_listings_go_on_past_a_page_and_past_an_answer_that_breaks_off(bucket, s3_endpoint, monkeypatch):
    names, turns = [f"{number:04}" for number in range(1003)], count()
    bucket.each(lambda name: (bucket / name).write_bytes(b""), names)
    assert [entry.name for entry in bucket.entries()] == sorted(bucket.files()) == names

    def meddle(request, pass_on):
        status, headers, content = pass_on()
        request.close_connection = breaks = next(turns) % 2 == 0
        return status, headers | {"Content-Length": str(len(content))}, content[: 100 if breaks else None]

    with relaying(s3_endpoint) as relay, monkeypatch.context() as patch:
        relay.meddle = meddle
        point_at(patch, relay.endpoint)
        assert list(locate(str(bucket)).files()) == names
    assert next(turns) == 4
    bucket.remove()
    assert not bucket.files()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"AWS_ACCESS_KEY_ID": "stranger"}, "lack the right"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "doesn't know the access key"),
        ({"AWS_SECRET_ACCESS_KEY": "mistyped"}, "secret key is wrong"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "there are no credentials"),
    ],
)
def test_denied_is_not_absent(bucket, monkeypatch, change, cause):
    for name, value in change.items():
        monkeypatch.setenv(name, value)
    for look in (bucket.exists, bucket.entries, bucket.read_bytes, bucket.open):
        with pytest.raises(PermissionError, match=cause):
            look()


def test_a_missing_bucket_or_server_is_not_absent(bucket, monkeypatch, quick_retries):
    for look in (locate("s3://shpo/file").exists, locate("s3://shpo/file").read_bytes, locate("s3://shpo").exists):
        with pytest.raises(InputError, match="has no bucket shpo"):
            look()
    point_at(monkeypatch, f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ConnectionError, match=r"127\.0\.0\.1:\d+ is unreachable"):
        bucket.exists()


def test_a_profile_gives_the_key_and_the_endpoint(bucket, s3_endpoint, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile shop]\nendpoint_url = {s3_endpoint}\naws_access_key_id = writer\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "shop")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL", "ENDPOINT_URL_S3"):
        monkeypatch.delenv(f"AWS_{name}")
    # Seen before any client is made, since one with no endpoint would be the cloud's.
    monkeypatch.setattr(clouds, "S3Store", lambda _, config, credential_provider, **__: config | credential_provider())
    made = clouds._s3("shop", Login())
    assert (made["aws_endpoint_url_s3"], made["secret_access_key"]) == (s3_endpoint, SECRET)


def test_no_message_holds_a_secret(relay, bucket, monkeypatch, quick_retries):
    token = "t0ken"
    monkeypatch.setenv("AWS_SESSION_TOKEN", token)
    slips = [lambda: locate(f"s3://writer:{SECRET}@shop/file"), lambda: pickle.dumps(bucket)]
    for login in (Login(endpoint=f"http://me:{SECRET}@127.0.0.1"), Login("writer", f"{SECRET}\n")):
        slips.append(locate(str(bucket), log_in=lambda login=login: login).exists)
    for status in (400, 403, 500):
        # As S3 does when a signature is wrong, it quotes the request.
        relay.meddle = lambda request, _, status=status: (status, {}, f"<Error>{request.headers}</Error>".encode())
        for slip in [*slips, bucket.read_bytes]:
            with pytest.raises((InputError, OSError)) as failure:
                slip()
            said = "".join(traceback.format_exception(failure.value)) + repr(bucket)
            assert SECRET not in said and token not in said


def test_passing_faults_are_retried_also_when_only_the_answer_is_lost(relay, bucket):
    turns = count()

    def meddle(_, pass_on):
        turn = next(turns) % 3
        if turn == 0:
            return 503, {}, b"<Error><Code>SlowDown</Code></Error>"
        answer = pass_on()
        return None if turn == 1 else answer

    relay.meddle = meddle
    with (bucket / "lease").lease():
        (bucket / "file").write_bytes(b"here")
        lease.held_lease(bucket / "lease").commit({"value": 1})
    assert [entry.name for entry in bucket.entries()] == ["file", "lease"]
    saved = json.loads((bucket / "lease").read_bytes())
    assert (saved["value"], saved["lease"][0]) == (1, " ")


def test_an_outage_is_ridden_out(relay, bucket, monkeypatch):
    monkeypatch.setattr(clouds, "_RETRIES", {"max_retries": 1, "backoff": {"init_backoff": timedelta(0, 0.001)}})
    monkeypatch.setattr(client, "_LONGEST_PAUSE", 0.001)
    faults = [(status, {}, b"") for status in (503, 429, 500) for _ in range(10)] + [None] * 10
    relay.meddle = lambda _, pass_on: faults.pop(0) if faults else pass_on()
    (bucket / "file").write_bytes(b"here")
    assert (faults, (bucket / "file").read_bytes()) == ([], b"here")
    monkeypatch.setattr(client, "_PATIENT_SECONDS", 0.1)
    relay.meddle = lambda *_: (503, {}, b"")
    with pytest.raises(OSError, match="error 503"):
        bucket.exists()


def test_an_expired_token_is_named(relay, bucket):
    relay.meddle = lambda *_: (400, {}, b"<Error><Code>ExpiredToken</Code></Error>")
    for look in (bucket.exists, bucket.entries, bucket.read_bytes):
        with pytest.raises(PermissionError, match="session token has expired"):
            look()


def test_a_private_authority(bucket, s3_endpoint, monkeypatch, tmp_path, quick_retries):
    (bucket / "file").write_bytes(b"here")
    make_certificates(tmp_path)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "server", tmp_path / "server.key")

    def read(verify=None):
        return locate(f"{bucket}/file", log_in=lambda: Login(verify=verify)).read_bytes()

    with relaying(s3_endpoint, tls) as relay:
        point_at(monkeypatch, relay.endpoint)
        for verify, cause in ((None, "AWS_CA_BUNDLE"), (True, "isn't trusted"), (f"{tmp_path}/none", "No such file")):
            with pytest.raises(InputError, match=cause):
                read(verify)
        assert read(f"{tmp_path}/ca") == read(False) == b"here"
        monkeypatch.setenv("AWS_CA_BUNDLE", f"{tmp_path}/ca")
        assert read() == b"here"


def test_a_paced_writer_keeps_nothing_that_fails_its_check(bucket, monkeypatch):
    monkeypatch.setattr(bucket.bucket, "is_paced", True)
    for verdicts in ([0], [1, 0]):
        with pytest.raises(ZeroDivisionError), (bucket / "file").writing_checked(partial(_judge, verdicts)) as writer:
            writer.write(b"erased")
        assert not bucket.files()


def _judge(verdicts):
    return 1 / verdicts.pop(0)


def test_a_lease_has_one_holder_at_a_time_however_long_it_is_held(bucket, monkeypatch):
    def increment(seconds):
        with (bucket / "lease").lease():
            value = int((bucket / "count").read_bytes())
            time.sleep(seconds)
            (bucket / "count").write_bytes(b"%d" % (value + 1))

    monkeypatch.setattr(lease, "LAPSE_SECONDS", 2)
    (bucket / "count").write_bytes(b"0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, [3.5, 0.05, 0.05, 0.05]))
    assert (bucket / "count").read_bytes() == b"4"


def test_the_lease_of_a_killed_process_lapses(bucket, monkeypatch):
    program = "import os, sys; from nearkin.storage import locate\nwith locate(sys.argv[1]).lease(): os.kill(0, 9)"
    assert subprocess.run([sys.executable, "-c", program, str(bucket)], start_new_session=True).returncode == -9
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.5)
    started = time.monotonic()
    with bucket.lease():
        assert time.monotonic() - started > 0.5


def test_a_store_that_ignores_conditions_is_refused(relay, bucket):
    def meddle(_, pass_on):
        answer = pass_on()
        return (200, {"ETag": '"any"'}, b"") if answer[0] == 412 else answer

    relay.meddle = meddle
    for _ in range(2):
        with pytest.raises(InputError, match="ignores conditional writes"), bucket.lease():
            pass


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_is_refused_rather_than_left_hanging(bucket):
    bucket.exists()
    if (child := os.fork()) == 0:
        try:
            bucket.exists()
        except NearkinError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def on_google(relay):
    key = {"gcs_base_url": relay.endpoint, "disable_oauth": True}
    key |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    return locate("gs://shop/file", log_in=lambda: Login(key_json=json.dumps(key)))


def test_an_object_that_google_unpacks_is_named(relay):
    def meddle(request, _):
        about = b'ETag: "a"\r\nLast-Modified: Mon, 02 Mar 2026 10:00:00 GMT\r\nx-goog-stored-content-encoding: gzip'
        request.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\nConnection: close\r\n\r\n1,2\n" % about)

    relay.meddle = meddle
    for look in (on_google(relay).exists, on_google(relay).open):
        with pytest.raises(InputError, match="Content-Encoding: gzip"):
            look()


def test_a_google_key_of_another_type_is_named(monkeypatch, tmp_path):
    (tmp_path / "key.json").write_text('{"type": "external_account"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    with pytest.raises(InputError, match="of the type external_account"):
        clouds.open_store("gs", "shop", Login())


def test_googles_client_writes_on_the_condition_of_a_generation(relay, monkeypatch):
    """No emulator of that store runs here, so this shows only what is sent."""
    sent = []

    def meddle(request, _):
        if request.command == "GET":
            return 404, {}, b""
        sent.append(request.headers["x-goog-if-generation-match"])
        return (412, {}, b"") if sent[-1] == "6" else (200, {"ETag": '"a"', "x-goog-generation": "7"}, b"")

    relay.meddle = meddle
    monkeypatch.setattr(pacing, "SECONDS_APART", 0)
    file = on_google(relay)
    assert file.write_if(b"", file.write_if(b"", None))
    assert file.write_if(b"", {"version": "6"}) is None
    assert sent == ["0", "7", "6"]


def write_work(file, data):
    with file.writing_checked(lambda: None) as sink:
        sink.write(data)


def test_a_span_is_read_with_one_request(relay, bucket):
    file, data = bucket / "rows", np.random.default_rng(0).bytes(3 << 20)
    file.write_bytes(data)
    relay.requests.clear()
    with file.open_at(1 << 20, 1 << 20) as stream:
        assert stream.read(10) + stream.read(1 << 20) == data[1 << 20 : (2 << 20) + 10]
        assert relay.requests.total() == 1
        assert stream.seek(5) == 5 and stream.read(5) == data[5:10]
    with file.open_at(len(data), 10) as stream:
        assert stream.read() == b""


def test_work_that_was_just_written_is_read_with_no_request_until_it_changes(relay, bucket):
    file, data = bucket / "draft/block", np.random.default_rng(0).bytes(9000)
    write_work(bucket / "draft/other", b"other")
    write_work(file, data)
    file.parent.entries()
    relay.requests.clear()
    with file.open() as stream:
        assert stream.read() == file.read_bytes() == bytes(file.view()) == data
    assert bytes(file.view(8, 80)) == data[8:80]
    assert np.frombuffer(file.view(8, 80), np.uint8).ctypes.data % 64 == 8
    assert not relay.requests
    # As another process would. Work is listed before it is checked.
    locate(str(file)).write_bytes(b"damaged")
    file.parent.entries()
    assert file.read_bytes() == b"damaged"
    file.parent.remove()
    with pytest.raises(FileNotFoundError):
        (bucket / "draft/other").read_bytes()


def test_only_the_latest_work_is_kept_on_this_machine(relay, bucket, monkeypatch):
    monkeypatch.setattr("nearkin.storage.buckets.copies._MOST_BYTES", 1 << 17)
    files = {bucket / str(number): bytes([number]) * (1 << 16) for number in range(6)}
    for file, data in files.items():
        write_work(file, data)
    relay.requests.clear()
    assert {file: file.read_bytes() for file in files} == files
    assert relay.requests == {"GET": 2}
