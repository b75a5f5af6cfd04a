"""Serves each run's report from Prefect's server, behind that server's password."""

import base64
import secrets
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from flows.engine.housekeeping import REPORTS

HEADERS = {
    # The UI keeps the password in this origin's storage, so the page gets an origin of its own.
    "Content-Security-Policy": "sandbox allow-scripts allow-downloads allow-modals",
    "Cache-Control": "no-store",
}
ASKS_PASSWORD = {"WWW-Authenticate": 'Basic realm="afterbell", charset="UTF-8"'}


def report_route(home: Path, password: str) -> Route:
    expected = b"Basic " + base64.b64encode(password.encode())

    def serve(request: Request) -> Response:
        if not secrets.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return PlainTextResponse(
                "Log in as afterbell, with what follows the colon in the UI's password.", 401, ASKS_PASSWORD
            )
        for report in home.glob(f"*/{REPORTS}/{request.path_params['run']}/report.html"):
            return FileResponse(report, headers=HEADERS)
        return PlainTextResponse("This run's report is gone: reports are pruned as the cache is.", 404)

    return Route(f"/{REPORTS}/{{run:uuid}}", serve)
