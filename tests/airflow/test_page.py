"""Looking around in results, and comparing them."""

import shutil
from datetime import date

import pyarrow.parquet as pq
import pytest

from nearkin.app.samples.grocer import write_grocer
from nearkin.app.samples.readers import write_readers
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.airflow.page_visits import Visitor, words
from tests.results.make_released import FOLDER as RELEASED
from tests.results.make_released import USER as RELEASED_USER

CONFIG = """
root = "."
[pipelines.books]
kind = "item_recommendations"
settings = { input = "books/ratings", catalogue = "books/catalogue.csv", similarity = "cosine", threads = 1 }
[pipelines.grocer]
kind = "item_recommendations"
settings = { input = "grocer/orders", catalogue = "grocer/catalogue.csv", fallback = true, top = 150, threads = 1 }
[pipelines.near]
kind = "user_distances"
settings = { input = "books/profiles", nearest = 5 }
[pipelines.friends]
kind = "friend_recommendations"
settings = { profiles = "books/profiles", links = "books/friendships.csv", ranker = "none", groups = 4 }
"""
DAYS = "2026-03-30", "2026-03-31"
EXPERIMENTS = {
    "average": ["--scoring", "average"],
    "popular": ["--popularity", 5],
    "ranked": ["--ranker", "trees", "--boost", "item>0:1.5"],
    "short": ["--top", 5],
    "auto": ["--similarity", "auto", "--ranker", "none"],
}
USER = "7"


@pytest.fixture(scope="module")
def root(tmp_path_factory, nearkin):
    root = tmp_path_factory.mktemp("page")
    (config := root / "nearkin.toml").write_text(CONFIG)
    write_readers(root / "books", date(2026, 3, 31), readers=300, days=10)
    write_grocer(root / "grocer", date(2026, 3, 31), customers=200)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearkin.ranking.learning.ROUNDS", 10)
        patch.chdir(root)
        books = "recommend", "--config", config, "--pipeline", "books", "--day"
        for day in DAYS:
            nearkin(*books, day)
        for name, options in EXPERIMENTS.items():
            nearkin(*books, DAYS[1], "--output", root / f"experiments/books/{name}", *options)
    nearkin("recommend", "--config", config, "--pipeline", "grocer")
    for verb, pipeline in (("distances", "near"), ("friends", "friends")):
        nearkin(verb, "--config", config, "--pipeline", pipeline, "--day", DAYS[1])
    return root


@pytest.fixture
def visitor(root, monkeypatch):
    monkeypatch.setenv("NEARKIN_CONFIG", str(root / "nearkin.toml"))
    return Visitor()


@pytest.fixture(scope="module")
def titled(root):
    titles = dict(line.split(",") for line in (root / "books/catalogue.csv").read_text().splitlines())
    return lambda item: f"{titles[str(item)]} {item}"


def rows_of(folder, **equal):
    return [row for row in pq.read_table(folder).to_pylist() if all(row[name] == equal[name] for name in equal)]


def manifest_of(output, day=None):
    return Result.open(locate(str(output)), day).manifest


def figure(text):
    return float(text.replace(",", ""))


def reasons(page):
    """For each line: its score, its summary, and its table of parts."""
    for line in page.all("table[@class='lines']/tbody"):
        if (why := line.find(".//details")) is not None:
            table = [[words(cell) for cell in row] for row in why.findall(".//tr")]
            yield figure(words(line.find("tr/td[@class='figure']"))), why, table


@pytest.mark.parametrize("typed", [USER, f" {USER} ", f"{USER}.0"])
def test_a_users_list_stands_beside_their_recent_history(visitor, root, titled, typed):
    lists = visitor.open("books/look-up", user=typed).lists()
    listed = rows_of(root / f"results/books/recommendations/dt={DAYS[1]}", user=int(USER))
    assert lists["Recommended"] == [[str(row["rank"]), titled(row["item"]), f"{row['score']:.4g}"] for row in listed]
    rated = {}
    for file in sorted(root.glob("books/ratings/*/*.csv")):
        for user, item, rating, _ in (line.split(",") for line in file.read_text().splitlines()):
            if user == USER:
                rated.pop(item, None)
                rated[item] = [titled(item), rating, file.parent.name.removeprefix("dt=")]
    assert lists["Recent history"] == list(reversed(rated.values())) != []


@pytest.mark.parametrize("experiment", ["", *sorted(EXPERIMENTS.keys() - {"short"})])
def test_reasons_are_labelled_and_add_up_to_the_score(visitor, experiment):
    found = list(reasons(visitor.open("books/look-up", user=USER, experiment=experiment)))
    assert len(found) == 10
    for score, why, (labels, *parts) in found:
        assert labels == (["reason", "adds"] if experiment == "ranked" else ["reason", "weight", "similarity", "adds"])
        assert sum(figure(part[-1]) for part in parts) == pytest.approx(score, rel=2e-3, abs=2e-3)
        divisor = figure(words(why).partition("÷ ")[2].partition(", ")[0] or "1")
        for _, weight, similarity, adds in (part for part in parts if len(part) == 4 and part[1]):
            assert figure(weight) * figure(similarity) / divisor == pytest.approx(figure(adds), rel=2e-3)
        assert ("from a boost of 1.5" in words(why)) == (experiment == "ranked")
    if experiment == "popular":
        assert words(found[0][1]).startswith("popular")


def test_a_look_up_never_reads_the_input(root, tmp_path, monkeypatch):
    """Once the work is cleared, only the input could give the history."""
    shutil.copytree(root / "results/grocer", tmp_path / "results/grocer", ignore=shutil.ignore_patterns("_work"))
    monkeypatch.setenv("NEARKIN_CONFIG", str(shutil.copy(root / "nearkin.toml", tmp_path)))
    page = Visitor().open("grocer/look-up", user=USER)
    assert len(page.lists()["Recommended"]) == 100 and not list(reasons(page))
    assert page.lists()["Recent history"] == [] and "work has been cleared" in page.text("found")


def test_a_long_list_goes_on_over_pages(visitor):
    first = visitor.open("grocer/look-up", user=USER)
    second = visitor.open(first.link("Next"))
    assert "Lines 1 to 100 of 150." in first.text()
    assert [line[0] for page in (first, second) for line in page.lists()["Recommended"]] == [*map(str, range(1, 151))]
    assert visitor.open(second.link("Previous")).lists() == first.lists()


def test_a_stranger_is_not_taken_for_a_user(visitor):
    page = visitor.open("grocer/look-up", user="hillside brie")
    assert list(page.lists()) == ["1 item with those words in the title", "Popular items"]
    assert "doesn't know that user" in page.text("found")
    for stranger in ("007", "99999"):
        assert "no list for that user" in visitor.open("books/look-up", user=stranger).text("found")


def test_a_user_who_has_no_list_still_has_a_history(visitor, root):
    user = rows_of(root / f"experiments/books/average/unserved/dt={DAYS[1]}")[0]["user"]
    page = visitor.open("books/look-up", experiment="average", user=user)
    assert "This user has no list." in page.text("found") and page.lists()["Recent history"]


def test_the_heading_agrees_with_the_figures_below_it(root, tmp_path, monkeypatch, nearkin):
    shutil.copytree(root / "books", tmp_path / "books")
    monkeypatch.setenv("NEARKIN_CONFIG", config := shutil.copy(root / "nearkin.toml", tmp_path))
    pipeline = "--config", config, "--pipeline", "books"
    nearkin("recommend", *pipeline, "--day", DAYS[1], "--window-days", 1, "--fallback")
    output = tmp_path / "results/books"
    served = len({row["user"] for row in rows_of(output / f"recommendations/dt={DAYS[1]}")})
    assert served > manifest_of(output).counters["user_vectors"]["USERS"]
    assert f"for {served} of {served} users" in Visitor().open("books").text()
    (tmp_path / "gone.txt").write_text(f"{USER}\n")
    nearkin("erase", output, "--users", tmp_path / "gone.txt")
    page = Visitor().open("books").text()
    assert f"{10 * (served - 1):,} rows of recommendations for {served - 1} users, after the erasure of 1." in page
    assert f"Users served {served - 1} " in page


def test_one_can_start_without_an_id(visitor, root, titled):
    page = visitor.open("books/look-up")
    items = sorted(rows_of(root / f"results/books/items/dt={DAYS[1]}"), key=lambda row: -row["share"])
    assert page.lists() == {"Most popular items": [[titled(row["item"])] for row in items[:10]]}
    users = page.all("p[@class='chips']/a")
    assert len(users) == 8 and len(visitor.open(users[-1].get("href")).lists()["Recommended"]) == 10


def test_items_are_found_by_the_words_of_their_titles(visitor, root):
    ((heading, lines),) = visitor.open("grocer/look-up", item=" BEANS  bakéd").lists().items()
    assert heading == "3 items with those words in the title" and all("baked beans" in line[0] for line in lines)
    assert "Try fewer words" in visitor.open("grocer/look-up", item="baked (.*").text("found")

    (item,) = rows_of(root / "results/grocer/items", title="Everyday nappies")
    lists = visitor.open("grocer/look-up", item="everyday nappies").lists()
    assert lists == visitor.open("grocer/look-up", item=str(item["item"])).lists()
    together = rows_of(root / "results/grocer/bought_together", item=item["item"])[0]
    figures = [str(together["baskets"]), f"{together['confidence']:.1%}", f"{together['lift']:.1f}×"]
    assert lists["Bought together"][0] == ["1", f"Everyday baby wipes {together['neighbour']}", *figures]


@pytest.mark.parametrize("query", ["user=", "user=+", "item="])
def test_an_empty_box_gets_an_answer(visitor, query):
    page = visitor.open(f"books/look-up?{query}")
    assert "The box was empty." in page.text("found")
    assert "The box was empty." not in visitor.open(page.link(f"Previous day, {DAYS[0]}")).text("found")


@pytest.fixture(scope="module")
def odd_titles(tmp_path_factory, nearkin):
    """The configuration of a pipeline whose items have these titles, after a run."""
    root = tmp_path_factory.mktemp("titles")
    titles = ["Ender's Game", "Winter\u2019s  Tale \u2013 Part \u201cOne\u201d", "Rocky", "Rocky 1003", "1006", "Emma"]
    (root / "odd.csv").write_text("item,title\n" + "".join(f"{n},{title}\n" for n, title in enumerate(titles, 1001)))
    (root / "in.csv").write_text("user,item\n2,1001\n" + "".join(f"1,{item}\n" for item in range(1001, 1007)))
    (config := root / "nearkin.toml").write_text(
        CONFIG.replace("books/catalogue", "odd").replace("books/ratings", "in.csv")
    )
    nearkin("recommend", "--config", config, "--pipeline", "books")
    return config


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("Ender\u2019s Game", ["1001"]),
        ('winter\'s tale - part "one"', ["1002"]),
        ("Ender's Game 1001", ["1001"]),
        ("4\tEnder's Game 1001\t0.5321", ["1001"]),
        ("Rocky 1003", ["1004", "1003"]),
        ("Ender's Game 1002", []),
        ("1006", ["1005", "1006"]),
        ("1005", ["1005"]),
    ],
)
def test_an_item_is_found_however_its_title_was_typed_or_copied(visitor, odd_titles, monkeypatch, typed, found):
    monkeypatch.setenv("NEARKIN_CONFIG", str(odd_titles))
    page = visitor.open("books/look-up", item=typed)
    offered = [line[0] for heading, lines in page.lists().items() if "title" in heading for line in lines]
    assert [name.split()[-1] for name in (*offered, *map(words, page.all("h2", "found")))] == found


def test_the_user_stays_from_day_to_day_and_into_an_experiment(visitor):
    page = visitor.open("books/look-up", user=USER)
    assert page.link(f"Previous day, {DAYS[0]}") == f"/nearkin/books/look-up?day={DAYS[0]}&user={USER}"
    assert page.link("ranked") == f"/nearkin/books/look-up?experiment=ranked&user={USER}"


def test_the_overview_shows_how_lists_did_and_what_a_run_chose(visitor, root):
    report, text = (
        manifest_of(root / "results/books").stages["hindsight"].reported,
        visitor.open("books", day=DAYS[0]).text(),
    )
    assert f"Predicting the next day {report['methods']['published']['ndcg']:.3f}" in text
    assert f"for {report['users']:,} users. Popular items reached {report['methods']['popular']['ndcg']:.3f}" in text
    assert "Predicting the next day not measured yet" in visitor.open("books").text()

    signals = manifest_of(root / "experiments/books/ranked").stages["learn_ranker"].reported["signals"]
    rows = visitor.open("books", experiment="ranked").all("table/tr", "ranker")
    shown = {name.text.strip(): words(share) for name, share, _ in rows}
    assert shown == {name: f"{share:.1%}" for name, share in signals.items() if share} != {}

    model = manifest_of(root / "experiments/books/auto").stages["tune"].reported["model"]
    settings = dict(visitor.open("books/run", experiment="auto").rows("settings"))
    assert settings["similarity"] == f"{model['similarity']} auto"
    assert settings["neighbours"].split()[0] == str(model["neighbours"]) and settings["input"] == "books/ratings"


def test_an_experiment_is_compared_with_the_pipelines_result_of_its_day(visitor, root, titled):
    page = visitor.open("books/compare", experiment="popular", user=USER)
    names = ["Experiment", "Pipeline"]
    assert page.rows("settings") == [["setting", *names], ["popularity", "5", "0"]]
    outputs = root / "experiments/books/popular", root / "results/books"
    coverage = [f"{manifest_of(output).changes['coverage']['now']:.1%}" for output in outputs]
    assert ["Coverage", *coverage] in page.rows("figures") and coverage[0] != coverage[1]
    ranks = [
        {row["item"]: row["rank"] for row in rows_of(output / f"recommendations/dt={DAYS[1]}", user=int(USER))}
        for output in outputs
    ]
    for name, own, other in zip(names, ranks, reversed(ranks), strict=True):
        marked = [(titled(item), f"no. {other[item]}" if item in other else "only here") for item in own]
        assert [(line[1], line[3]) for line in page.lists()[name]] == marked


def test_a_day_is_compared_with_the_day_before_or_with_what_is_chosen(visitor):
    page = visitor.open("books/compare")
    assert list(page.lists()) == [DAYS[1], DAYS[0]] and "same settings" in page.text("settings")
    chosen = visitor.open("books/compare", against="experiment:average")
    assert chosen.rows("settings")[1:] == [["scoring", "sum", "average"]]
    assert "nothing to compare" in visitor.open("grocer/compare").text()


def test_each_side_of_a_comparison_has_its_own_share_of_the_overlap(visitor):
    shares = "Share that the other has too"
    assert [shares, "100.0%", "50.0%"] in visitor.open("books/compare", experiment="short").rows("figures")
    assert [shares, "50.0%", "100.0%"] in visitor.open("books/compare", against="experiment:short").rows("figures")


@pytest.mark.parametrize(
    ("against", "said"),
    [
        ("experiment:gone", "There is no experiment named gone."),
        ("2026-01-05", "The pipeline has no result for 2026-01-05."),
        (DAYS[1], "compares the result with itself"),
    ],
)
def test_a_link_to_a_rival_that_isnt_there_compares_nothing_else(visitor, against, said):
    page = visitor.open("books/compare", against=against)
    assert said in page.text() and not page.lists()


def test_a_comparison_says_when_an_experiment_lacks_the_day(visitor):
    assert f"no result for {DAYS[0]}" in visitor.open("books/compare", day=DAYS[0], against="experiment:short").text()
    assert "no result for" not in visitor.open("books/compare", against="experiment:short").text()


def test_distances_have_an_axis_of_counts_and_counters_in_words(visitor, root):
    pairs = [row for row in rows_of(root / f"results/near/distances/dt={DAYS[1]}") if 7 in (row["id1"], row["id2"])]
    nearest = visitor.open("near/look-up", user="7 ").lists()["Nearest users"]
    assert [line[1] for line in nearest] == [str(row["id1"] + row["id2"] - 7) for row in pairs[:5]]
    histogram = manifest_of(root / "results/near").stages["pairwise_distance"].reported["histogram"]
    scale = visitor.open("near").all("div[@class='scale']/span", "histogram")
    assert list(map(words, scale)) == [str(max(histogram["counts"])), "0"]
    assert ["users", "300"] in (rows := visitor.open("near/run").rows("stages"))
    assert not any("counter" in row[0] for row in rows)


def test_groups_are_described_beside_their_plots_and_their_members(visitor, root):
    page = visitor.open("friends")
    described = rows_of(root / f"results/friends/descriptions/dt={DAYS[1]}")
    summaries = {row["group"]: row["summary"] for row in described}
    assert [words(summary) for summary in page.all("summary", "groups")] == list(summaries.values())
    assert [visitor.client.get(image.get("src")).content[:4] for image in page.all("img")] == [b"\x89PNG"] * 2

    page = visitor.open("friends/look-up", user=USER)
    (member,) = rows_of(root / f"results/friends/groups/dt={DAYS[1]}", id=7)
    assert summaries[member["group"]] in page.text("group")
    friends = rows_of(root / f"results/friends/friends/dt={DAYS[1]}", user=7)
    assert [line[1] for line in page.lists()["Suggested friends"]] == [f"{r['friend']} {r['reason']}" for r in friends]


@pytest.mark.parametrize(
    ("name", "kind"),
    {
        "items": "item_recommendations",
        "auto": "item_recommendations",
        "distances": "user_distances",
        "groups": "user_groups",
        "friends": "friend_recommendations",
    }.items(),
)
def test_results_of_the_first_release_open_on_every_tab(tmp_path, monkeypatch, name, kind):
    shutil.copytree(RELEASED / name, tmp_path / "results/old")
    (tmp_path / "nearkin.toml").write_text(f'root = "."\npipelines.old.kind = "{kind}"')
    monkeypatch.setenv("NEARKIN_CONFIG", str(tmp_path / "nearkin.toml"))
    for tab in ("old", "old/compare", "old/run", "old/look-up"):
        page = Visitor().open(tab, user=RELEASED_USER)
        assert not page.all("p[@class='cause']")
    assert page.text("group") if name == "groups" else next(iter(page.lists().values()))
