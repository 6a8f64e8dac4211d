"""Each page: what it reads, and which template shows it."""

import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from stream_ingest.config import Config, Table
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.jobs.replay.plan import replay_name
from stream_ingest.jobs.runs import Instance, list_instances
from stream_ingest.model import Reject, to_bytes
from stream_ingest.pipeline import Tally
from stream_ingest.rejects.search import Search
from stream_ingest.transform.document import Document
from stream_ingest.transform.loader import read_document
from stream_ingest.web import charts, text
from stream_ingest.web.checkpoints import LiveCheckpoints
from stream_ingest.web.fields import bad_spans
from stream_ingest.web.preview import Preview, preview_reject, preview_table
from stream_ingest.web.query import CHOICES, Query

_PAGE_SIZE = 50
_SHOWN_RUNS = 200
_SHOWN_BYTES = 16_384
_FAILURES: dict[type[Exception], tuple[int, str]] = {
    SetupError: (400, "That cannot be shown"),
    Outage: (503, "A service is not answering"),
    RunError: (500, "A stored file cannot be read"),
}


class Pages:
    def __init__(self, config: Config, config_options: list[str]) -> None:
        """`config_options` are what a suggested command needs to find this deployment."""
        self._config, self._options = config, config_options
        self._search, self._checkpoints = Search(config), LiveCheckpoints(config)
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            finalize=text.visible,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {f.__name__: f for f in (text.cut, text.block, text.number, text.share, text.moment)}
        tables = [table.full_name for table in config.tables]
        self._templates.globals |= {"group": config.group, "choices": CHOICES | {"table": tables}, "anything": Query()}
        routes = [
            Route("/", self.overview),
            Route("/runs", self.runs),
            Route("/causes", self.causes),
            Route("/rejects", self.rejects),
            Route("/rejects/{id}", self.reject),
            Route("/rejects/{id}/raw", self.raw),
            Route("/replay", self.replay),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ]
        self.app = Starlette(routes=routes, exception_handlers=dict.fromkeys((*_FAILURES, HTTPException), self.failure))

    def _render(self, name: str, query: Query, status: int = 200, **facts: Any) -> Response:
        page = self._templates.get_template(f"{name}.html").render(page=name, query=query, **facts)
        return HTMLResponse(page, status)

    def failure(self, _: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self._render("failure", Query(), error.status_code, heading=error.detail, lines=[])
        status, heading = next(entry for kind, entry in _FAILURES.items() if isinstance(error, kind))
        return self._render("failure", Query(), status, heading=heading, lines=str(error).splitlines())

    def _query(self, request: Request) -> Query:
        query = Query.parse(request.query_params)
        if query.table:
            self._search.check_table(query.table)
        return query

    def _tables(self, query: Query) -> list[Table]:
        return [self._config.table(query.table)] if query.table else self._config.tables

    def _instances(self, query: Query) -> tuple[list[tuple[Table, list[Instance]]], bool]:
        """Each table's runs, and whether the broker added its latest counts."""
        checkpoints, store = self._checkpoints.get(), self._search.store
        runs = [(table, list_instances(self._config, table, store, checkpoints or [])) for table in self._tables(query)]
        return runs, checkpoints is not None

    def overview(self, request: Request) -> Response:
        query = Query(table=self._query(request).table)
        if (chosen := request.query_params.get("span", "24h")) not in charts.SPANS:
            raise SetupError(f"unknown span; use {', '.join(charts.SPANS)}")
        span = charts.SPANS[chosen]
        starts = span.starts(datetime.now(UTC))
        query = query.but(since=f"{starts[0]:%Y-%m-%dT%H:%M}")
        runs, is_live = self._instances(query)
        summary = self._search.summary(replace(query.filter(), outcomes=()), span.step)
        tables = []
        for table, instances in runs:
            causes = [cause for cause in summary.causes if cause.table == table.full_name]
            replays = replay_name(self._config, table)
            tally = sum((each.tally for each in instances if each.run != replays), Tally())
            tables.append(
                {
                    "table": table,
                    "status": next((each.status for each in instances if each.run != replays), None),
                    "tally": tally,
                    "recovered": sum(each.tally.published for each in instances if each.run == replays),
                    "funnel": charts.funnel(tally),
                    "timeline": charts.timeline(causes, span, starts),
                    "causes": [cause for cause in causes if cause.outcome != "replayed"],
                }
            )
        return self._render("overview", query, tables=tables, spans=charts.SPANS, chosen=chosen, is_live=is_live)

    def runs(self, request: Request) -> Response:
        query = self._query(request)
        runs, is_live = self._instances(query)
        return self._render("runs", query, runs=runs, is_live=is_live, shown=_SHOWN_RUNS)

    def causes(self, request: Request) -> Response:
        query = self._query(request)
        return self._render("causes", query, summary=self._search.summary(query.filter(), step_minutes=1440))

    def rejects(self, request: Request) -> Response:
        query, cursor = self._query(request), request.query_params.get("cursor")
        rejects, following = self._search.page(query.filter(), _PAGE_SIZE, cursor)
        return self._render("rejects", query, rejects=rejects, cursor=cursor, following=following)

    def _find(self, request: Request) -> Reject:
        with suppress(OverflowError):  # From a time at the calendar's very end.
            if found := self._search.find(request.path_params["id"], request.query_params.get("time")):
                return found
        raise HTTPException(404, "No stored reject has this id")

    def reject(self, request: Request) -> Response:
        reject = self._find(request)
        name, raw = f"{reject.project}.{reject.table}", to_bytes(reject.raw, reject.raw_encoding)
        shown = raw[:_SHOWN_BYTES].decode(errors="surrogateescape")
        column = reject.errors[0].column if reject.errors else ""
        alike = Query(table=name, code=reject.code, column=column)
        trial, problem = None, ""
        try:
            if reject.outcome == "rejected":
                trial = preview_reject(self._search, self._config.table(name), reject)
        except (SetupError, Outage) as error:
            problem = str(error)
        return self._render(
            "reject",
            Query(),
            reject=reject,
            alike=alike,
            raw=text.block(shown, bad_spans(shown, reject, self._document(name, reject.transform))),
            size=len(raw),
            shown=_SHOWN_BYTES,
            trial=trial,
            problem=problem,
            replay_command=alike.replay_command(*self._options),
            show_command=shlex.join(["stream-ingest", "rejects", "show", reject.id, "--raw", *self._options[:2]]),
        )

    def _document(self, table: str, transform: str) -> Document | None:
        with suppress(SetupError):
            documents = [read_document(Path(file))[0] for file in self._config.table(table).transforms]
            return next((each for each in documents if each.name == transform or len(documents) == 1), None)
        return None

    def raw(self, request: Request) -> Response:
        reject = self._find(request)
        name = "".join(filter(str.isalnum, reject.id.encode("ascii", "ignore").decode()))
        headers = {"content-disposition": f'attachment; filename="reject-{name}.bin"'}
        return Response(to_bytes(reject.raw, reject.raw_encoding), 200, headers, "application/octet-stream")

    def replay(self, request: Request) -> Response:
        query = self._query(request).but(outcome="")
        wanted = query.filter()
        previews: list[tuple[Table, Preview | None, tuple[str, ...], str]] = []
        for table in self._tables(query):
            command = query.but(table=table.full_name).replay_command(*self._options)
            try:
                previews.append((table, preview_table(self._search, table, wanted), (), command))
            except SetupError as error:
                previews.append((table, None, error.problems, command))
        return self._render("replay", query, previews=previews)
