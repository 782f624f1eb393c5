"""The server. It accepts only local requests whose path starts with its token."""

import hmac
import mimetypes
import re
import secrets
import threading
import webbrowser
import zlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
from flask import Blueprint, Flask, Response, abort, request, send_file
from waitress import create_server
from werkzeug.exceptions import HTTPException

from custom_nets.errors import InputError
from custom_nets.io.run_length_encoding import decode_rle, encode_rle
from custom_nets.io.size_limits import check_size
from custom_nets.review.case_session import CaseSession, RevisionConflictError
from custom_nets.review.drafts import read_drafts, write_draft
from custom_nets.review.edits import Edit, MaskRequest, PromptRequest, parse_body
from custom_nets.review.failure_preview import render_failure_preview
from custom_nets.review.session import ReviewSession, UnknownCaseError
from custom_nets.review.slice_interpolation import interpolate_slices
from custom_nets.review.surfaces import build_surfaces

LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # A tunnel may give it another port.
POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # Plotly fills an empty style element.
)
DEFAULT_PORTS = range(20_000, 30_000)
MAX_REQUEST_BYTES = 100_000_000
STATIC = Path(__file__).with_name("static")


def create_blueprint(session: ReviewSession) -> Blueprint:
    """A case's name comes as the parameter `name`, so that it may contain any character."""
    blueprint = Blueprint("review", __name__, static_folder=STATIC)

    @blueprint.get("/")
    def get_page() -> Response:
        return send_file(STATIC / "index.html")

    @blueprint.get("/cases")
    def get_worklist() -> dict:
        return session.get_worklist()

    @blueprint.get("/case")
    def get_case() -> dict:
        return session.describe_case(request.args["name"])

    @blueprint.get("/plotly.js")
    def get_plotly() -> Response:
        return send_file(str(files("plotly") / "package_data/plotly.min.js"))

    def get_open_case() -> CaseSession:
        """For requests that only read what never changes in a session, and so need not hold its lock."""
        with session.open_case(request.args["name"]) as case:
            return case

    @blueprint.get("/images")
    def get_images() -> Response:
        images = get_open_case().encode_images(int(request.args["start"]), int(request.args["stop"]))
        return Response(images, mimetype="application/octet-stream")

    @blueprint.get("/version")
    def get_version() -> dict:
        with session.open_case(request.args["name"]) as case:
            return case.describe_version(request.args.get("version", type=int))

    @blueprint.get("/preview")
    def get_failure_preview() -> Response:
        return Response(render_failure_preview(session.require_failure(request.args["name"])), mimetype="image/png")

    @blueprint.post("/reject-failure")
    def reject_failure() -> dict:
        session.reject_failure(request.args["name"])
        return {}

    @blueprint.get("/drafts")
    def get_drafts() -> list:
        return read_drafts(session.get_case_directory(request.args["name"]))

    @blueprint.post("/draft")
    def store_draft() -> dict:
        draft = parse_body(request.get_json(), dict[str, dict | None]).get("draft")
        write_draft(session.get_case_directory(request.args["name"]), parse_body(request.args["id"], UUID), draft)
        return {}

    @blueprint.post("/probabilities")
    def preload_probabilities() -> dict:
        if not session.inference_lock.locked():  # Queued preloads would occupy all of the server's threads.
            session.get_probabilities(get_open_case())
        return {}

    @blueprint.post("/prompt")
    def segment_prompt() -> list:
        case, body = get_open_case(), parse_body(request.get_json(), PromptRequest)
        return case.segment_prompt(body, lambda: session.get_probabilities(case))

    @blueprint.post("/surfaces")
    def get_surfaces() -> list:
        case, body = get_open_case(), parse_body(request.get_json(), MaskRequest)
        return build_surfaces(case.decode_mask(body.mask), np.array(case.layout["spacing_mm"]))

    @blueprint.get("/report")
    def get_report() -> Response:
        response = Response((session.get_case_directory(request.args["name"]) / "report.html").read_bytes())
        response.headers["Content-Security-Policy"] = "sandbox allow-scripts; frame-ancestors 'none'"
        return response

    @blueprint.post("/measure")
    def measure_edit() -> dict:
        with session.open_case(request.args["name"]) as case:
            return case.measure_edit(parse_body(request.get_json(), Edit))

    @blueprint.post("/save")
    def save_edit() -> dict:
        return session.save_case(request.args["name"], parse_body(request.get_json(), Edit))

    @blueprint.post("/resegment")
    def resegment_case() -> dict:
        session.resegment_case(request.args["name"], parse_body(request.get_json(), Edit))
        return {}

    @blueprint.post("/interpolate")
    def interpolate_masks() -> list:
        body = request.get_json()
        check_size(Path("The page"), (body["count"], *body["shape"]))
        first, last = (decode_rle(np.zeros(body["shape"], bool), body[end]) for end in ("first", "last"))
        return [encode_rle(shape) for shape in interpolate_slices(first, last, body["count"], body["pixel_mm"])]

    return blueprint


def create_app(session: ReviewSession, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(create_blueprint(session), url_prefix=f"/{token}")

    @app.before_request
    def authorise_request() -> None:
        host = request.headers.get("Host", "")
        is_local = LOCAL_HOST.fullmatch(host) and request.headers.get("Origin") in (None, f"http://{host}")
        _, path_token, *segments = request.path.split("/")
        if not (is_local and hmac.compare_digest(path_token.encode(), token.encode())) or ".." in segments:
            abort(403, "Open the address that `kidneyseg review` printed.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.update(
            {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}
        )
        return response

    @app.errorhandler(Exception)
    def handle_error(error: Exception) -> tuple[dict, int]:
        if isinstance(error, HTTPException):
            return {"message": error.description}, error.code or 500
        if isinstance(error, UnknownCaseError):
            return {"message": "This directory has no such case."}, 404
        if isinstance(error, InputError | OSError):
            return {"message": str(error)}, 409 if isinstance(error, RevisionConflictError) else 400
        app.logger.exception("A request failed.")
        return {"message": f"An unexpected error: {error!r}"}, 500

    return app


def bind_server(app: Flask, port: int, directory: Path) -> Any:
    """For `port` 0, prefer a port fixed by `directory`: a browser finds its drafts only at the same origin."""
    options = {"host": "127.0.0.1", "threads": 8, "outbuf_overflow": 2**30, "inbuf_overflow": MAX_REQUEST_BYTES}
    if not port:
        with suppress(OSError):
            return create_server(app, port=DEFAULT_PORTS[zlib.crc32(bytes(directory)) % len(DEFAULT_PORTS)], **options)
    try:
        return create_server(app, port=port, **options)
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}). Choose another --port.") from error


def run_review_server(session: ReviewSession, port: int, open_browser: bool) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Windows may map it to text/plain, which is refused as a module.
    token = secrets.token_urlsafe(24)
    server = bind_server(create_app(session, token), port, session.store.directory)
    threading.Thread(target=session.preload_first_case, daemon=True).start()
    address = f"http://127.0.0.1:{server.effective_port}/{token}/"
    print(f"Reviewing {session.store.directory} at\n{address}\nPress Ctrl-C to stop.", flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()
