"""Cases over HTTP."""

from datetime import date
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from monitor.cases.actions import AnyAction, OvertakenError, act
from monitor.cases.decisions import as_csv, decisions, noise_by_kind
from monitor.cases.reading import Filter, NoSuchCaseError, list_cases, queue_figures, whole_case
from monitor.cases.store import Store
from monitor.errors import MonitorError
from monitor.web.case_file import Exporter
from monitor.web.live import json_response
from monitor.web.page import packed

MOST_LISTED = 5000
LARGEST_BODY = 200_000


class _Period(msgspec.Struct):
    since: date | None = None
    until: date | None = None


class CaseRoutes:
    def __init__(self, store: Store, exporter: Exporter) -> None:
        self._store, self._exporter = store, exporter

    @property
    def routes(self) -> list[Route]:
        return [
            Route("/cases", self._queue),
            Route("/cases/{id}", self._case),
            Route("/cases/{id}", self._act, methods=["POST"]),
            Route("/cases/{id}/export", self._export),
            Route("/decisions", self._decisions),
            Route("/decisions.csv", self._decisions_csv),
        ]

    def _queue(self, request: Request) -> Response:
        wanted = _query(request, Filter)
        wanted.limit = min(max(wanted.limit or MOST_LISTED, 1), MOST_LISTED)
        listed = {"cases": list_cases(self._store, wanted), "most": MOST_LISTED}
        return _answer(request, listed | queue_figures(self._store, wanted))

    def _case(self, request: Request) -> Response:
        try:
            return _answer(request, {"case": whole_case(self._store, request.path_params["id"])})
        except NoSuchCaseError:
            return _answer(request, {"case": None})

    async def _act(self, request: Request) -> Response:
        if request.state.actor is None:
            return PlainTextResponse("the shared token may only read: to act on a case, use your own\n", 403)
        # No page can send JSON to another site unless that site allows it.
        if request.headers.get("Content-Type", "").partition(";")[0].strip() != "application/json":
            return PlainTextResponse("send the action as application/json\n", 415)
        if not 0 < int(request.headers.get("Content-Length", 0)) <= LARGEST_BODY:
            return PlainTextResponse(f"an action needs a Content-Length, of up to {LARGEST_BODY:,} bytes\n", 413)
        try:
            action = msgspec.json.decode(await request.body(), type=AnyAction)
            await run_in_threadpool(act, self._store, request.path_params["id"], action, request.state.actor)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise MonitorError(f"this is no action: {error}") from None
        except (NoSuchCaseError, OvertakenError) as error:
            return PlainTextResponse(f"{error}\n", 409 if isinstance(error, OvertakenError) else 404)
        return Response(status_code=204)

    def _export(self, request: Request) -> Response:
        case = whole_case(self._store, request.path_params["id"])
        who = request.state.actor.who if request.state.actor else "a holder of the shared token"
        return _download(self._exporter.case_file(case, who)[0], f"case-{case['id']}.html", "text/html")

    def _decisions(self, request: Request) -> Response:
        made = decisions(self._store, *msgspec.structs.astuple(_query(request, _Period)))
        return _answer(request, {"total": len(made), "noise": noise_by_kind(made), "latest": made[:-201:-1]})

    def _decisions_csv(self, request: Request) -> Response:
        made = decisions(self._store, *msgspec.structs.astuple(_query(request, _Period)))
        return _download(as_csv(made), "decisions.csv", "text/csv")


def _query[Query](request: Request, kind: type[Query]) -> Query:
    try:
        return msgspec.convert(
            {name: value for name, value in request.query_params.items() if value}, kind, strict=False
        )
    except msgspec.ValidationError as error:
        raise MonitorError(f"this is no filter: {error}") from None


def _answer(request: Request, data: dict[str, Any]) -> Response:
    """`me` is the reader's name, or null if they may not act."""
    return json_response(packed(data | {"me": request.state.actor and request.state.actor.who}))


def _download(content: bytes, name: str, kind: str) -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})
