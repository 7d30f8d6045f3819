import pyarrow as pa
import pytest

from nearkin.formats.sources.database import transaction
from tests.postgres import PASSWORD
from tests.servers import free_port

pytest_plugins = ["tests.servers"]

ALIKE = ["A", "a", "a ", "á", "😀", "😁", "🙂" * 200 + "a", "🙂" * 200 + "b"]


@pytest.mark.parametrize("users", [sorted(ALIKE), pa.array([1, 2**64 - 1], pa.uint64()), [b"\0" * 16, b"\xff" * 16]])
def test_a_table_is_made_with_an_index_and_then_refilled(nearkin, either_mysql, recommended_to, users):
    result = recommended_to(users)
    for scheme in ("mysql:", "mysql+pymysql:"):
        nearkin("export", result, "--to", either_mysql.url.replace("mysql:", scheme), "--into", "100% `odd`")
    table = "`100% ``odd```"
    assert sorted(user for (user,) in either_mysql(f"select user from {table}")) == pa.array(users).to_pylist()
    assert [index[4] for index in either_mysql(f"show index from {table}")] == ["nearkin_row", "user"]
    assert len(either_mysql(f"select * from {table}")[0]) == 4


def test_text_ids_compare_as_they_are(nearkin, mariadb, recommended_to):
    result = recommended_to(ALIKE)
    for _ in range(2):
        nearkin("export", result, "--to", mariadb.url.replace("mysql:", "mariadb:"))
    for user in ALIKE:
        assert mariadb(f"select user from recommendations where user = '{user}'") == [(user,)]
    mariadb("create table theirs (user varchar(999) charset utf8mb4, `rank` int, item int, score double)")
    assert "ignores case" in nearkin.refuses("export", result, "--to", mariadb.url, "--into", "theirs")
    nearkin("export", recommended_to(["a", "B"]), "--to", mariadb.url, "--into", "theirs")
    assert mariadb("select user from theirs") == [("B",), ("a",)]


def test_a_failed_first_export_leaves_no_table(nearkin, mariadb, recommended, after_the_last_row, fail):
    after_the_last_row(fail)
    assert nearkin.attempt("export", recommended, "--to", mariadb.url).code == 1
    assert mariadb("show tables") == []


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("(user smallint, `rank` int, item int, score double)", "Out of range"),
        ("(user float, `rank` int, item int, score double)", "exactly"),
        ("(user int, `rank` int, item int, score int)", "round"),
        ("(user int, `rank` int, item int, score double) engine = MyISAM", "InnoDB"),
    ],
)
def test_a_table_that_would_lose_something_keeps_its_rows(nearkin, mariadb, recommended_to, definition, cause):
    mariadb(f"create table recommendations {definition}")
    mariadb("insert into recommendations values (1, 1, 1, 1)")
    assert cause in nearkin.refuses("export", recommended_to([1, 2**24 + 1]), "--to", mariadb.url)
    assert mariadb("select * from recommendations") == [(1, 1, 1, 1)]


def test_only_what_may_pass_is_worth_a_retry(nearkin, mariadb, recommended):
    mariadb(f"grant select, create, create temporary tables on {mariadb.name}.* to maker identified by '{PASSWORD}'")
    assert "1142" in nearkin.refuses("export", recommended, "--to", mariadb.url.replace("nearkin:", "maker:"))
    assert mariadb("show tables") == []
    assert "1049" in nearkin.refuses("export", recommended, "--to", mariadb.url + "x")
    assert "wr0ng" not in nearkin.refuses("export", recommended, "--to", mariadb.url.replace(PASSWORD, "wr0ng"))
    down = nearkin.attempt("export", recommended, "--to", mariadb.url.replace(f":{mariadb.port}/", f":{free_port()}/"))
    assert (down.code, "2003" in down.err) == (1, True)


def test_autocommit_leaves_the_target_untouched(
    nearkin, either_mysql, distances_of, no_pairs, after_the_last_row, fail
):
    to = "--to", f"{either_mysql.url}?autocommit=true"
    nearkin("export", distances_of([1, 2]), *to)
    assert "would empty" in nearkin.refuses("export", no_pairs, *to)
    result = distances_of([3, 4])
    after_the_last_row(fail)
    assert nearkin.attempt("export", result, *to).code == 1
    assert either_mysql("select * from distances") == [(1, 1, 2)]


def test_a_table_with_a_generated_key_is_refilled(nearkin, mysql, distances_of):
    mysql("set global sql_generate_invisible_primary_key = on")
    try:
        mysql("create table distances (distance double, id1 int, id2 int)")
    finally:
        mysql("set global sql_generate_invisible_primary_key = off")
    nearkin("export", distances_of([1, 2]), "--to", mysql.url)
    assert mysql("select * from distances") == [(1, 1, 2)]


def test_ssl_mode(nearkin, mysql, mariadb, recommended, tmp_path):
    def cipher(options):
        with transaction(f"{mysql.url}?{options}") as connection:
            return connection.exec_driver_sql("show session status like 'Ssl_cipher'").one()[1]

    ca = f"ssl_ca={mysql.folder}/ca.pem"
    assert cipher("ssl_mode=REQUIRED") and cipher(f"ssl-mode=verify_ca&{ca}") and not cipher("ssl_mode=DISABLED")
    for url, cause in [
        (f"{mysql.url}?ssl_mode=VERIFY_IDENTITY&{ca}", "mismatch"),
        (f"{mysql.url}?ssl_mode=VERIFY_CA&ssl_ca={mysql.folder}/client-cert.pem", "verify failed"),
        (f"{mysql.url}?ssl_mode=VERIFY_CA&ssl_ca={tmp_path}/none.pem", "No such file"),
        (f"{mysql.url}?ssl_mode=VERIFY_CA", "ssl_ca"),
        (f"{mysql.url}?ssl=true", "REQUIRED"),
        (f"{mysql.url}?colour=red", "colour"),
    ]:
        assert cause in nearkin.refuses("export", recommended, "--to", url)
    if mariadb("select @@have_ssl") != [("YES",)]:
        assert "SSL is required" in nearkin.refuses("export", recommended, "--to", f"{mariadb.url}?ssl_mode=REQUIRED")
