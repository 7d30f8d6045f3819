"""The page in this process, beside a stand-in for Airflow's REST API. ``test_page_live`` has the real one."""

from dataclasses import asdict
from datetime import UTC, datetime
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from fastapi import FastAPI, HTTPException, Request
from fastapi.testclient import TestClient

from nearkin_airflow.links import PAGE_PREFIX
from nearkin_airflow.plugin import LazyPage


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        assert response.headers["content-type"].startswith("text/html"), response.text
        self.status, self._tree = response.status_code, TreeBuilder()
        self.feed(response.text.partition("</head>")[2].removesuffix("</html>"))
        self.body = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, {name: value or "" for name, value in attributes})
        if tag in ("input", "img", "wbr"):
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def all(self, path, within=None):
        return (self.body if within is None else self.body.find(f".//*[@id='{within}']")).findall(f".//{path}")

    def text(self, within=None):
        return words(self.body if within is None else self.body.find(f".//*[@id='{within}']"))

    def rows(self, within):
        return [[words(cell) for cell in row] for row in self.all("tr", within)]

    def lists(self):
        """Each panel's lines as rows of cells, by its heading."""
        panels = self.all("section[@class='card panel']")
        lines = ([row for row in panel.findall("table/tbody/tr") if not row.get("class")] for panel in panels)
        cells = ([[words(cell) for cell in row if words(cell)] for row in rows] for rows in lines)
        return dict(zip((words(panel.find("h3")) for panel in panels), cells, strict=True))

    def badges(self, within="health"):
        return [words(span) for span in self.all("li/span", within)]

    def link(self, text, within=None):
        return next(link.get("href") for link in self.all("a", within) if text in (words(link), link.get("aria-label")))

    def calendar(self):
        return dict(link.get("title").split(": ") for link in self.all("a[@title]", "calendar"))


def words(element):
    return " ".join("".join(element.itertext()).split())


class Visitor:
    def __init__(self):
        self.runs, self.paused, api = [], False, FastAPI()
        api.get("/api/v2/dags")(lambda: {"dags": []})
        api.get("/api/v2/dags/{dag}")(lambda: {"is_paused": self.paused, "is_stale": False, "has_import_errors": False})
        api.get("/api/v2/dags/{dag}/dagRuns")(self._runs)
        api.get("/api/v2/dags/{dag}/dagRuns/{run}/taskInstances")(self._tasks)
        api.get("/api/v2/dags/{dag}/dagRuns/{run}/taskInstances/{task}/xcomEntries/trouble")(self._trouble)
        api.get("/api/v2/dags/{dag}/dagRuns/{run}/taskInstances/~/xcomEntries")(self._recorders)
        api.get("/api/v2/dags/{dag}/dagRuns/{run}/taskInstances/plan/xcomEntries/nearkin_purpose")(self._purpose)
        api.mount(PAGE_PREFIX, LazyPage())
        self.client = TestClient(api)

    def open(self, path="", status=200, **query):
        page = Page(self.client.get(path if path.startswith("/") else f"{PAGE_PREFIX}/{path}", params=query or None))
        assert page.status == status, page.text()
        return page

    def add_run(self, dag, day, state, task=None, trouble=None, run_type="scheduled", ended=None, was=None, **conf):
        """``task`` is the name and state of the one that holds it up, and ``was`` the purpose that it recorded."""
        now = (ended or datetime.now(UTC)).isoformat()
        times = {"run_after": now, "queued_at": now, "end_date": now, "logical_date": None}
        run = {"dag_run_id": f"run{len(self.runs)}", "state": state, "run_type": run_type, "conf": conf, "was": was}
        self.runs.append(run | times | {"dag": dag, "partition_key": day and str(day), "task": task, "left": trouble})

    def _runs(self, dag, request: Request):
        kinds = request.query_params.getlist("run_type")
        return {"dag_runs": [run for run in self.runs if run["dag"] == dag and run["run_type"] in kinds]}

    def _tasks(self, run):
        task = self.runs[int(run[3:])]["task"]
        return {"task_instances": [{"task_id": task[0], "state": task[1]}] if task else []}

    def _recorders(self, run):
        return {"xcom_entries": [{"task_id": "plan"}] if self.runs[int(run[3:])]["was"] else []}

    def _purpose(self, run):
        return {"value": asdict(self.runs[int(run[3:])]["was"])}

    def _trouble(self, run):
        if not (left := self.runs[int(run[3:])]["left"]):
            raise HTTPException(404)
        return {"value": {"kind": left[0], "message": left[1]}}
