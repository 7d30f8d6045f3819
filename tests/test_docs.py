import re

from nearkin.app.pipelines import PIPELINES
from tests.conftest import PROJECT

PAGES = [*PROJECT.glob("*.md"), *(PROJECT / "docs").rglob("*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name} to {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {target for target, _ in links(PROJECT / "README.md")} == {PROJECT / "README.md"}


def test_the_readme_names_every_pipeline_and_command():
    commands = re.findall(r"^## (\w+)", (PROJECT / "docs/options.md").read_text(), re.MULTILINE)
    assert {*PIPELINES, *commands} - set(re.findall(r"`(\w+)`", prose(PROJECT / "README.md"))) == set()


def test_every_table_is_listed():
    tables = {table for pipeline in PIPELINES.values() for stage in pipeline.stages for table in stage.tables}
    assert tables - set(re.findall(r"`(\w+)/`", prose(PROJECT / "docs/results.md"))) == set()


def test_the_readmes_dag_has_every_stage():
    (diagram,) = re.findall(r"```mermaid(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
    assert {stage.name for stage in PIPELINES["item_recommendations"].stages} - set(diagram.split()) == set()
