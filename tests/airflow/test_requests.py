from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest

from nearkin.app.config import Config
from nearkin.errors import InputError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.form import in_form_words
from nearkin_airflow.request import day_of, read_request, requested_at
from nearkin_airflow.site import load_config

SMTP = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
NOW = "2026-07-10T02:30:00+00:00"
CONFIG = """
root = "data"
[pipelines.shop]
kind = "item_recommendations"
schedule = "0 2 * * *"
settings = { input = "ratings", top = 5, window_days = 7 }
[pipelines.near]
kind = "user_distances"
settings = { connection = "users", table = "users" }
export = { connection = "website", into = "pairs" }
airflow.connections = ["replica"]
[pipelines.groups]
kind = "user_groups"
settings = { input = "profiles", cutoff_percent = 5 }
[pipelines.other]
kind = "item_recommendations"
settings.input = "ratings"
"""


def dag_run(conf=None, partition_key=None, logical_date=None, run_after=NOW):
    logical_date = logical_date and datetime.fromisoformat(logical_date)
    return SimpleNamespace(
        conf=conf, partition_key=partition_key, logical_date=logical_date, run_after=datetime.fromisoformat(run_after)
    )


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "nearkin.toml").write_text(CONFIG)
    return Deployment("shop", Config.load(tmp_path / "nearkin.toml"))


def request(deployment, **conf):
    return read_request(deployment, deployment.config, dag_run(conf))


@pytest.mark.parametrize(
    ("run", "asked", "zone", "day"),
    [
        (dag_run(partition_key="2026-7-1"), "2026-01-01", "UTC", "2026-07-01"),
        (dag_run(logical_date="2026-07-05T00:00:00+00:00"), "2026-01-01", "UTC", "2026-01-01"),
        (dag_run(logical_date="2026-07-05T00:00:00+00:00"), None, "America/New_York", "2026-07-05"),
        (dag_run(logical_date="2026-07-05T23:00:00+00:00"), None, "Asia/Tokyo", "2026-07-06"),
        (dag_run(logical_date=NOW), None, "UTC", "2026-07-09"),
        (dag_run(), None, "America/New_York", "2026-07-08"),
    ],
)
def test_the_day_of_a_run(run, asked, zone, day):
    assert day_of(run, asked, zone, scheduled=True) == date.fromisoformat(day)


def test_the_untouched_form_asks_for_the_pipelines_own_result(shop, tmp_path):
    defaults = shop.form().dump()
    assert (defaults["top"], defaults["input"]) == (5, "ratings")
    for conf in (defaults, defaults | {"threads": 1, "day": "2026-07-01", "input": ["./ratings"]}):
        asked = request(shop, **conf)
        assert (asked.experiment, asked.settings.output) == (None, str(tmp_path / "data/results/shop"))


def test_changed_settings_make_an_experiment(shop, tmp_path):
    three, again, four = (request(shop, top=top) for top in (3, 3, 4))
    assert three.settings.output.endswith(f"/{three.experiment}")
    assert three.settings.output == again.settings.output != four.settings.output
    assert three.settings.output.startswith(f"{tmp_path}/data/experiments/shop/top-")
    assert request(shop, top=3, output="results/x/../shop").settings.output == three.settings.output
    replacing = request(shop, top=3, replace_result=True)
    assert (replacing.experiment, replacing.settings.output) == (None, str(tmp_path / "data/results/shop"))


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ({"input": "../secret.csv"}, "not under the root"),
        ({"input": ["ratings", "/srv/other.csv"]}, "not under the root"),
        ({"input": "escape/nearkin.toml"}, "not under the root"),
        ({"drop_users": "hdfs://127.0.0.1:1/list"}, "not under the root"),
        ({"input": "sqlite:///shop.db", "table": "ratings"}, "not under the root"),
        ({"database": "sqlite:///shop.db"}, "no setting named database"),
        ({"output": "../out"}, "not under the root"),
        ({"output": "results/other"}, "belongs to the pipeline other"),
        ({"output": "results/shop/recommendations"}, "belongs to the pipeline shop"),
        ({"day_pattern": "../%Y-%m-%d"}, "day_pattern"),
        ({"neighbors": 5}, "no setting named neighbors. Did you mean neighbours"),
        ({"day": "{{ ds }}"}, "not a date"),
    ],
)
def test_refused_requests(shop, tmp_path, conf, cause):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/escape").symlink_to(tmp_path)
    with pytest.raises(InputError, match=cause):
        request(shop, **conf)


def test_an_experiment_is_named_for_what_was_changed(tmp_path):
    (tmp_path / "nearkin.toml").write_text(CONFIG.replace("top = 5", 'top = 5, similarity = "auto"'))
    shop = Deployment("shop", Config.load(tmp_path / "nearkin.toml"))
    for conf in ({}, shop.form().dump()):
        asked = request(shop, **conf | {"similarity": "cosine", "top": 3})
        assert sorted(asked.changed) == sorted(asked.experiment.split("-")[:-1]) == ["similarity", "top"]


def test_a_command_in_a_message_keeps_its_options(shop):
    said = "Give --force, or run nearkin rollback out --day 2026-03-01, and raise --min-users-share."
    reworded = "Give force, or run nearkin rollback out --day 2026-03-01, and raise min_users_share."
    assert in_form_words(said, shop.pipeline.settings) == reworded


def test_the_configuration_is_looked_for_beside_the_dags_and_then_among_them(tmp_path, monkeypatch):
    monkeypatch.delenv("NEARKIN_CONFIG", raising=False)
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(tmp_path / "dags"))
    (tmp_path / "dags").mkdir()
    with pytest.raises(InputError, match=f"no nearkin.toml in {tmp_path} or in {tmp_path}/dags"):
        load_config()
    for folder in (tmp_path / "dags", tmp_path):
        (folder / "nearkin.toml").write_text(CONFIG)
        assert load_config().root == str(folder / "data")


def test_a_slip_in_the_file_stops_the_dag_from_loading(tmp_path):
    (tmp_path / "nearkin.toml").write_text(CONFIG.replace("top = 5", "tpo = 5"))
    shop = Deployment("shop", Config.load(tmp_path / "nearkin.toml"))
    with pytest.raises(InputError, match=r"pipeline shop.*no setting named tpo"), shop.dag(None):
        pass


def test_the_guards_settings_make_no_experiment(shop, tmp_path):
    asked = request(shop, force=True, min_users_share=0.1, min_rows_share=0.1, guard_from=5)
    assert (asked.experiment, asked.settings.force) == (None, True)
    assert asked.settings.output == str(tmp_path / "data/results/shop")
    assert request(shop, top=3, force=True).settings.output == request(shop, top=3).settings.output


def test_the_form_reads_only_through_connections_that_the_pipeline_names(shop):
    near = Deployment("near", shop.config)
    assert near.form().get_param("connection").schema["enum"] == ["replica", "users", None]
    assert request(near, connection="replica").settings.connection == "replica"
    for other in ("payroll", "website"):
        with pytest.raises(InputError, match=f"may not read through the connection '{other}'"):
            request(near, connection=other)


def test_the_forms_help_uses_its_own_words(shop):
    params = shop.form()
    helps = {name: params.get_param(name).description for name in params}
    assert [name for name, text in helps.items() if "--" in text or "URL" in text] == []
    assert "Relative to the root" in helps["input"] and "yesterday" in helps["day"]


@pytest.mark.parametrize(
    ("name", "leading"),
    [
        ("shop", ["day", "similarity", "top", "window_days", "input", "replace_result"]),
        ("near", ["day", "nearest", "window_days", "replace_result"]),
    ],
)
def test_the_form_leads_with_a_few_settings_and_folds_all_the_others(shop, name, leading):
    deployment = Deployment(name, shop.config)
    form = deployment.form()
    assert [name for name in form if "section" not in form.get_param(name).schema] == leading == [*form][: len(leading)]
    assert {*form} == {*deployment.pipeline.settings.offered(), "replace_result"} - {"database", "signal"}
    assert [*dict.fromkeys(form.get_param(name).schema.get("section") for name in form)][-1] == "Housekeeping"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('notifier = "airflow.providers.pigeon.Notifier"', "Can't import the notifier.*provider installed"),
        ('notifier = "os.system"', "is not one of Airflow's notifiers"),
        (f'notifier = "{SMTP}"', "doesn't take these arguments.*'to'"),
        (f'notifier = "{SMTP}"\npipelines = ["shpo"]', "shpo, which is not one of the pipelines"),
    ],
)
def test_a_notifier_that_could_not_send_stops_the_dag_from_loading(tmp_path, table, cause):
    (tmp_path / "nearkin.toml").write_text(f"{CONFIG}[notify]\n{table}")
    with pytest.raises(InputError, match=cause), Deployment("shop", Config.load(tmp_path / "nearkin.toml")).dag(None):
        pass


def test_a_notifier_serves_the_pipelines_that_it_names(tmp_path):
    (tmp_path / "nearkin.toml").write_text(f'{CONFIG}[notify]\nnotifier = "{SMTP}"\npipelines = ["near"]')
    config = Config.load(tmp_path / "nearkin.toml")
    assert [name for name in config.pipelines if Deployment(name, config).notifiers] == ["near"]


def test_each_line_of_a_box_is_a_value(shop, tmp_path):
    assert not request(shop, input="ratings\n").experiment
    assert request(shop, input="a \r\n\nb\n").settings.input == (str(tmp_path / "data/a"), str(tmp_path / "data/b"))
    assert request(Deployment("near", shop.config), where="x>1\ny<2").settings.where == ("x>1", "y<2")


def test_a_number_out_of_bounds_reaches_the_model_which_names_it(shop):
    assert "minimum" not in shop.form().get_param("top").schema
    with pytest.raises(InputError, match="The setting top can't be 0"):
        request(shop, top=0)


def test_a_typed_cutoff_takes_the_place_of_the_pipelines_percentile(shop):
    groups = Deployment("groups", shop.config)
    assert request(groups, **groups.form().dump() | {"cutoff": 0.3}).settings.cutoff == 0.3
    with pytest.raises(InputError, match="not both"):
        request(groups, cutoff=0.3, cutoff_percent=7)


def test_a_run_is_asked_for_when_it_is_due_or_cleared():
    due, started = datetime.fromisoformat(NOW), datetime.fromisoformat(NOW) + timedelta(hours=9)
    assert requested_at(SimpleNamespace(run_after=due, start_date=started, clear_number=0)) == due
    assert requested_at(SimpleNamespace(run_after=due, start_date=started, clear_number=1)) == started


@pytest.mark.parametrize(
    ("exports", "cause"),
    [
        ('[{ to = "a.csv" }, { to = "b.csv" }]', "a name of its own"),
        ('[{ to = "a.csv" }, { name = "b", to = "a.csv" }]', "the same target"),
    ],
)
def test_exports_that_clash_are_refused(tmp_path, exports, cause):
    (tmp_path / "nearkin.toml").write_text(f"{CONFIG}export = {exports}")
    with pytest.raises(InputError, match=cause):
        Config.load(tmp_path / "nearkin.toml")
