"""The review page, as a Flask application."""

import io
import secrets

import cv2
import flask
import numpy as np
from PIL import Image
from werkzeug import Response

from polyp_jax.reviews.rating import Rating
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.robustness.gallery import TRUTH_COLOUR
from polyp_metrics.storage.manifest import hole_path, image_path, mask_path
from polyp_metrics.storage.votes import ANSWERS

_KEYS = {"real": "r", "edited": "e", "keep": "k", "reject": "x"}


def make_app(rating: Rating) -> flask.Flask:
    app = flask.Flask(__name__, template_folder=".", static_folder=None)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=1000)
    mode, variants, nonce = rating.ballot.mode, rating.manifest.definitions, secrets.token_hex(16)

    @app.before_request
    def refuse_other_origins() -> None:
        own, headers = flask.request.host_url.rstrip("/"), flask.request.headers
        if headers.get("Origin", own) != own or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            flask.abort(403, "This page answers no other site. Type its address into the browser.")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Cache-Control"] = "no-store"
        response.headers["Content-Security-Policy"] = (
            f"default-src 'none'; img-src 'self' data:; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            "form-action 'self'; frame-ancestors 'none'"
        )
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        app.logger.error("%s", error)  # It may name a variant's folder, so only the terminal gets it.
        return Response("A file could not be read or saved. The terminal says why. Earlier votes are safe.", 500)

    @app.get("/")
    def page() -> str:
        sample, token, cast, to_come = rating.state()
        caption = None  # The blinded page is never handed anything about the sample.
        if sample and mode == "curate":
            caption = {"id": sample.id, "variant": sample.variant, "meaning": variants[sample.variant].description}
        keys = {answer: _KEYS[answer] for answer in ANSWERS[mode]}
        facts = {"rater": rating.ballot.rater, "mode": mode, "cast": cast, "to_come": to_come}
        return flask.render_template("page.html", token=token, caption=caption, keys=keys, nonce=nonce, **facts)

    @app.get("/<any(frame, source, outline):view>/<token>.png")
    def picture(view: str, token: str) -> Response:
        sample, current, _, _ = rating.state()
        if sample is None or token != current or (mode == "blind" and view != "frame"):
            flask.abort(404)
        bench, name, variant = rating.bench, sample.id, sample.variant
        pixels = read_frame(image_path(bench, "real" if view == "source" else variant, name)).copy()
        if view == "outline":
            marked = mask_path(bench, "real" if variants[variant].removes_polyp else variant, name)
            mask = read_mask(hole_path(bench, variant, name) if variants[variant].region == "hole" else marked)
            contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(pixels, contours, -1, TRUTH_COLOUR, max(1, max(mask.shape) // 400))
        # Encoded afresh and uncompressed: no name, date or metadata, and a length that only the frame's size decides.
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=0)
        return Response(buffer.getvalue(), mimetype="image/png")

    @app.post("/vote")
    def vote() -> Response:
        answer = flask.request.form["answer"]
        if answer not in (*ANSWERS[mode], "undo"):
            flask.abort(400)
        rating.answer(flask.request.form["token"], None if answer == "undo" else answer)
        return flask.redirect("/", 303)

    return app
