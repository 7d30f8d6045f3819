import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from starlette.testclient import TestClient

from nearkin import api
from nearkin.app.serving.following import Follower
from nearkin.app.serving.web import schemas
from nearkin.app.serving.web.routes import make_app
from tests.items.baskets.test_bought_together import HEADER, orders
from tests.items.reference import table_rows, write_rows
from tests.results.make_released import FOLDER
from tests.serving import served

TOKEN = "0123456789abcdef"


def client_of(follower, token=None):
    app = make_app(follower, token)
    return TestClient(app, base_url="http://localhost:8700")


def test_the_answers_are_those_of_the_api_and_as_described(publish):
    shop = api.open(publish(rows=orders(400), header=HEADER))
    client = client_of(Follower(shop, print))
    for path, expected, schema in [
        ("/recommendations?user=3&top=2", shop.for_user(3, 2), schemas.Recommendations),
        ("/recommendations?user=new", shop.for_user("new"), schemas.Recommendations),
        ("/recommendations?item=tea&item=%3Cb%3E&top=4", shop.for_cart(["tea", "<b>"], 4), schemas.Recommendations),
        ("/similar?item=tea", shop.similar("tea"), schemas.Similar),
        ("/bought-together?item=gift", shop.bought_together("gift"), schemas.BoughtTogether),
    ]:
        assert expected["items"]
        assert client.get(path).json() == expected == schema(**expected).model_dump(exclude_unset=True)
        assert client.get("/openapi.json").json()["paths"][path.partition("?")[0]]["get"]["parameters"]
    assert schemas.Health(**client.get("/health").json()).status == "ok"
    for path, status, message in [
        ("/recommendations?userid=3", 400, "no parameter 'userid'"),
        ("/recommendations?user=3&item=tea", 400, "either"),
        ("/recommendations?user=3&user=4", 400, "once"),
        ("/recommendations?item=tea&top=0", 400, "at least 1"),
        ("/recommendations?user=3&top=ten", 400, "whole number"),
        ("/recommendations?" + "item=a&" * 201, 400, "may have 200 items"),
        ("/recommendations?user=" + "a" * 20_000, 414, "16,384 bytes"),
        ("/recommendations?item=tea&shelf=toys", 404, "no shelf 'toys'"),
        ("/similar", 400, "parameter item"),
        ("/friends?user=3", 404, "no friend lists"),
        ("/made-up", 404, "Not Found"),
    ]:
        answer = client.get(path)
        assert (answer.status_code, message in answer.json()["detail"]) == (status, True), path
    assert client.request("GET", "/recommendations", content="x").status_code == 413
    assert client.put("/recommendations", json={}).headers["allow"] == "GET, POST"
    assert client.get("/health", headers={"Host": "shop.example"}).status_code == 421
    metrics = client.get("/metrics").text
    assert 'nearkin_request_seconds_count{path="/recommendations",status="200"} 3.0' in metrics
    assert "nearkin_fallbacks_total 1.0" in metrics
    assert "made-up" not in metrics


def test_a_token_guards_all_but_the_ping(nearkin, publish, monkeypatch):
    output = publish()
    client = client_of(Follower(api.open(output), print), TOKEN)
    for path in ("/recommendations?user=1", "/health", "/metrics", "/openapi.json"):
        sent = [{}, {"Authorization": f"Bearer {TOKEN[:-1]}"}, {"Authorization": f"Bearer {TOKEN}", "Host": "shop"}]
        assert [client.get(path, headers=headers).status_code for headers in sent] == [401, 401, 200]
    assert client.get("/ping").status_code == client.head("/ping").status_code == 200
    monkeypatch.delenv("NEARKIN_TOKEN", raising=False)
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("It must refuse before it binds."))
    assert "Set NEARKIN_TOKEN" in nearkin.refuses("serve", output, "--host", "0.0.0.0")
    monkeypatch.setenv("NEARKIN_TOKEN", "")
    assert "at least 16" in nearkin.refuses("serve", output, "--host", "0.0.0.0")


def test_the_last_result_is_served_while_the_newest_is_damaged(publish):
    follower = Follower(api.open(output := publish("--top", 2)), (said := []).append)
    client = client_of(follower)
    publish("--top", 3)
    part = next((output / "recommendations").glob("*.parquet"))
    whole = part.read_bytes()
    for content, status, length in ((whole[:-1], "stale", 2), (whole, "ok", 3)):
        part.write_bytes(content)
        follower.look()
        assert client.get("/health").json()["status"] == status
        assert client.head("/health").status_code == (200 if status == "ok" else 503)
        assert len(client.get("/recommendations?user=1").json()["items"]) == length
    assert [line.split()[0] for line in said] == ["Still", "Now"]


def test_a_stale_server_withholds_erased_users(nearkin, publish, tmp_path):
    follower = Follower(api.open(output := publish()), print)
    client = client_of(follower)

    def lists():
        follower.look()
        return [client.get(f"/recommendations?user={user}").json() for user in ("1", "%201.0", "2", "new")]

    _, _, other, stranger = lists()
    nearkin("erase", output, "--users", write_rows(tmp_path / "gone.txt", [[1]]))
    part = next((output / "recommendations").glob("*.parquet"))
    whole = part.read_bytes()
    part.write_bytes(whole[:-1])
    assert lists() == [stranger, stranger, other, stranger] != [stranger] * 4
    (output / "_erased").write_bytes((output / "_erased").read_bytes()[:-1])
    assert all("serves no user" in answer["detail"] for answer in lists())
    assert [client.get(f"/recommendations?{name}=2").status_code for name in ("user", "item")] == [503, 200]
    part.write_bytes(whole)
    assert [answer["fallback"] for answer in lists()] == [True, True, False, True]


def test_a_stale_server_offers_no_erased_user_as_a_friend(nearkin, tmp_path):
    output = shutil.copytree(FOLDER / "friends", tmp_path / "out")
    follower = Follower(network := api.open(output), print)
    user, _, gone, *_ = table_rows(output / "friends/dt=2026-03-02")[0]
    before = network.friends(user)["friends"]
    assert network.friends(gone)["friends"]
    nearkin("erase", output, "--users", write_rows(tmp_path / "gone.txt", [[gone]]))
    next((output / "friends/dt=2026-03-02").glob("*.parquet")).unlink()
    follower.look()
    assert follower.problem
    assert [network.friends(one)["friends"] for one in (user, gone)] == [before[1:], []]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_follows_a_publish_a_rollback_and_an_erasure(nearkin, executable, publish, tmp_path, workers):
    output, stop = publish("--top", 2), Event()
    with served(executable, "serve", output, "--workers", workers) as client, ThreadPoolExecutor(2) as pool:

        def answer(query):
            found = client.get(f"/recommendations?{query}").raise_for_status().json()
            return found["fallback"], tuple((one["item"], one["score"]) for one in found["items"])

        def keep_asking(query):
            seen = set()
            while not stop.wait(0.01):
                seen.add(answer(query))
            return seen

        def comes_to_be(length, fallback=False):
            deadline = time.monotonic() + 30
            while (found := answer("user=1"))[0] != fallback or len(found[1]) != length:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            return {found, answer("item=3&item=4")}

        askers = [pool.submit(keep_asking, query) for query in ("user=1", "item=3&item=4")]
        try:
            right = comes_to_be(2)
            publish("--top", 5, "--similarity", "cosine")
            right |= comes_to_be(5)
            nearkin("rollback", output)
            right |= comes_to_be(2)
            nearkin("erase", output, "--users", write_rows(tmp_path / "gone.txt", [[1]]))
            right |= comes_to_be(2, fallback=True)
        finally:
            stop.set()
        assert set() < {one for asker in askers for one in asker.result()} <= right

        with socket.create_connection((client.base_url.host, client.base_url.port), 30) as endless:
            endless.sendall(b"GET /health HTTP/1.1\r\nCookie: " + b"a" * 66_000)
            assert endless.recv(12) == b"HTTP/1.1 400"
