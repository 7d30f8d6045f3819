import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.app.exports import export, redis_keys
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.conftest import PROJECT
from tests.postgres import PASSWORD
from tests.servers import free_port, make_certificates

pytest_plugins = ["tests.servers"]

LOOK_UP = re.search(r'EVAL_RO "(.*)" 1', (PROJECT / "docs/export.md").read_text())[1]


def look_up(server, prefix, owner):
    """As the docs say."""
    return json.loads(server.eval_ro(LOOK_UP, 1, f"{prefix}@current", f"{prefix}@", owner) or "null")


def owners(server):
    return sorted(key.partition(":")[2] for key in server.keys("*@[0-9]*"))


def test_each_user_and_item_has_a_key(nearkin, redis_server, recommended, worked_example, tmp_path):
    said = nearkin("export", recommended, "--to", redis_server.url).err
    assert said == "Exported recommendations to Redis, as 5 keys under recommendations@.\n"
    assert look_up(redis_server, "recommendations", 1)[0] == {"rank": 1, "item": 104, "score": 33.5}
    assert sum(len(look_up(redis_server, "recommendations", user)) for user in range(1, 6)) == 14
    assert look_up(redis_server, "recommendations", 6) is None
    nearkin("export", recommended, "--to", redis_server.url, "--table", "similar_items", "--into", "shop:similar")
    assert look_up(redis_server, "shop:similar", 101)[0] == {"rank": 1, "neighbour": 103, "similarity": 4.0}
    nearkin("recommend", worked_example, "--output", tmp_path / "out", "--fallback")
    nearkin("export", tmp_path / "out", "--to", redis_server.url, "--table", "popular_items")
    assert look_up(redis_server, "popular_items", "all")[0]["item"] == 101


def test_the_next_export_leaves_nothing_of_the_last_and_all_of_the_shops(nearkin, redis_server, recommended_to):
    theirs = {"recommendations": "1", "recommendations:1": "2", "recommendations@1x:a": "3", "other@1:a": "4"}
    nearkin("export", recommended_to(["ann", "b:*", "é"]), "--to", redis_server.url)
    redis_server.mset(theirs | {"recommendations@12:of a killed export": "[]"})
    nearkin("export", recommended_to(["b:*", "é"]), "--to", redis_server.url)
    assert redis_server.mget(theirs) == list(theirs.values())
    redis_server.delete(*theirs)
    assert owners(redis_server) == ["b:*", "é"]


def test_a_failed_export_changes_nothing(nearkin, redis_server, recommended_to, after_the_last_row, fail, monkeypatch):
    nearkin("export", recommended_to([1, 2]), "--to", redis_server.url)
    result, seen = recommended_to([3, 4, 5]), []
    monkeypatch.setattr(redis_keys, "_KEYS_AT_ONCE", 1)
    after_the_last_row(
        lambda: (seen.extend([owners(redis_server), look_up(redis_server, "recommendations", 3)]), fail())
    )
    assert nearkin.attempt("export", result, "--to", redis_server.url).code == 1
    assert seen == [["1", "2", "3", "4"], None]
    assert owners(redis_server) == ["1", "2"]


@pytest.mark.parametrize("may_ask", [True, False])
def test_a_server_that_would_evict_keeps_the_old_generation(
    nearkin, redis_server, recommended_to, monkeypatch, may_ask
):
    limit = redis_server.info("memory")["used_memory"] + (700 << 10)
    redis_server.config_set("maxmemory", limit, "maxmemory-policy", "allkeys-lru")
    monkeypatch.setattr(redis_keys, "_KEYS_AT_ONCE", 100)
    nearkin("export", recommended_to([1, 2]), "--to", redis_server.url)
    current = redis_server.get("recommendations@current")
    if not may_ask:
        redis_server.execute_command("ACL SETUSER default -info")
    said = nearkin.refuses("export", recommended_to([f"{n:0200}" for n in range(3000)]), "--to", redis_server.url)
    if may_ask:
        assert "no room" in said
        assert (owners(redis_server), redis_server.info("stats")["evicted_keys"]) == (["1", "2"], 0)
    else:
        assert "of the 3,000 keys" in said
    assert redis_server.get("recommendations@current") in ([current] if may_ask else [current, None])


def test_an_export_that_was_overtaken_gives_way(
    nearkin, redis_server, recommended, recommended_to, after_the_last_row, monkeypatch
):
    later = Result.open(locate(str(recommended_to([8, 9]))))
    monkeypatch.setattr(redis_keys, "_KEYS_AT_ONCE", 1)
    after_the_last_row(lambda: export(later, redis_server.url))
    assert "finished first" in nearkin.attempt("export", recommended, "--to", redis_server.url).err
    assert owners(redis_server) == ["8", "9"]


def test_a_reader_misses_no_list_while_exports_follow_each_other(redis_server, recommended):
    result = Result.open(locate(str(recommended)))
    export(result, redis_server.url)
    with ThreadPoolExecutor(1) as pool:
        exports = pool.submit(lambda: [export(result, redis_server.url) for _ in range(20)])
        while not exports.done():
            assert len(look_up(redis_server, "recommendations", 1)) == 4
    assert len(exports.result()) == 20


def test_no_rows_replace_some_only_by_force(nearkin, redis_server, recommended, tmp_path):
    (tmp_path / "rows.csv").write_text("1,1\n1,2\n2,1\n2,2\n")
    nearkin("recommend", tmp_path / "rows.csv", "--output", tmp_path / "none")
    nearkin("export", recommended, "--to", redis_server.url)
    assert "would empty" in nearkin.refuses("export", tmp_path / "none", "--to", redis_server.url)
    assert len(owners(redis_server)) == 5
    export(Result.open(locate(str(tmp_path / "none"))), redis_server.url, force=True)
    assert owners(redis_server) == []


@pytest.mark.parametrize(
    ("url", "code", "cause"),
    [
        ("redis://:wr0ng@127.0.0.1:{port}", 2, "password"),
        ("redis://:wr0ng/#?wr0ng@127.0.0.1:{port}", 2, "password"),
        ("redis://127.0.0.1:{port}?password=wr0ng", 2, "password"),
        ("redis://:wr0ng@wr0ng@127.0.0.1:{port}", 2, "%40"),
        ("redis://:{password}@127.0.0.1:{port}/shop", 2, "a number"),
        ("redis://:{password}@127.0.0.1:{port}/99", 2, "out of range"),
        ("redis://:{password}@127.0.0.1:{port}?colour=red", 2, "colour"),
        ("redis://:{password}@127.0.0.1:{closed}", 1, "refused"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(nearkin, redis_server, recommended, url, code, cause):
    url = url.format(port=redis_server.get_connection_kwargs()["port"], closed=free_port(), password=PASSWORD)
    outcome = nearkin.attempt("export", recommended, "--to", url)
    assert (outcome.code, cause in outcome.err) == (code, True), outcome.err
    assert not re.search(f"wr0ng|{PASSWORD}", outcome.err)


def test_tls_checks_the_authority_and_the_name(nearkin, redis_server, recommended, tmp_path):
    make_certificates(tmp_path)
    files = "tls-cert-file", f"{tmp_path}/server", "tls-key-file", f"{tmp_path}/server.key"
    redis_server.config_set("tls-auth-clients", "no", *files, "tls-port", port := free_port())
    url = f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={tmp_path}/ca"
    for wrong in (url.partition("?")[0], url.replace("127.0.0.1", "localhost")):
        assert "CERTIFICATE_VERIFY_FAILED" in nearkin.attempt("export", recommended, "--to", wrong).err
    nearkin("export", recommended, "--to", url)
    assert len(owners(redis_server)) == 5


def test_pairs_and_odd_prefixes_are_refused(nearkin, redis_server, recommended, distances_of):
    assert "no user or item" in nearkin.refuses("export", distances_of([1, 2]), "--to", redis_server.url)
    assert "prefix" in nearkin.refuses("export", recommended, "--to", redis_server.url, "--into", "*")
    assert redis_server.keys() == []


def test_an_erased_user_is_gone_after_the_next_export(nearkin, redis_server, recommended_to, tmp_path):
    result = recommended_to(["ann", "bob", "cy"])
    nearkin("export", result, "--to", f"{redis_server.url}?password={PASSWORD}")
    (tmp_path / "erased.txt").write_text("bob\n")
    erased = nearkin("erase", result, "--users", tmp_path / "erased.txt")
    assert "the keys recommendations@* in redis://127.0.0.1:" in erased.out + erased.err
    assert PASSWORD not in erased.out + erased.err
    nearkin("export", result, "--to", redis_server.url)
    assert owners(redis_server) == ["ann", "cy"]
