"""The review's pages, as a Flask application. Each address names its rater, so tabs share nothing."""

from typing import Any

import flask
from flask import request
from werkzeug import Response

from polyp_jax.reviews.panel import MAX_NAME, Panel, RaterError
from polyp_jax.reviews.pictures import outline_svg, plain_png
from polyp_jax.reviews.rating import Rating
from polyp_metrics.errors import InputError
from polyp_metrics.storage.votes import ANSWERS, read_ballots, rejections

_KEYS = {"real": "r", "edited": "e", "keep": "k", "reject": "x"}
_POLICY = "default-src 'self'; img-src 'self' data:; form-action 'self'; frame-ancestors 'none'"
_UNNAMED = "anonymous"  # the first release's name for everyone who gave none

pages = flask.Blueprint("pages", __name__)


def make_app(panel: Panel) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=1000, PANEL=panel)
    app.jinja_env.globals.update(mode=panel.mode, asks_name=panel.rater is None)
    app.register_blueprint(pages)
    return app


@pages.before_app_request
def refuse_other_origins() -> None:
    own, headers = request.host_url.rstrip("/"), request.headers
    if headers.get("Origin", own) != own or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        flask.abort(403, "This page answers no other site. Type its address into the browser.")


@pages.after_app_request
def confine(response: Response) -> Response:
    response.headers.update({"Cache-Control": "no-store", "Content-Security-Policy": _POLICY})
    return response


@pages.errorhandler(InputError)
@pages.errorhandler(OSError)
def explain(error: Exception) -> tuple[Any, int]:
    if isinstance(error, RaterError):
        problem, status = f"{error}.", 409
    else:
        flask.current_app.logger.error("%s", error)  # It may name a variant's folder, so only the terminal gets it.
        problem, status = "a file could not be read or written. The terminal says why. Earlier votes are safe.", 500
    if request.endpoint in ("pages.vote", "pages.picture"):
        return {"problem": problem}, status
    return flask.render_template("name.html", problem=problem, longest=MAX_NAME), status


@pages.get("/")
def start() -> str | Response:
    panel = _panel()
    if panel.rater is None and "rater" not in request.args:
        unnamed = read_ballots(panel.bench, panel.manifest, panel.mode).get(_UNNAMED)
        return flask.render_template("name.html", unnamed=unnamed, longest=MAX_NAME)
    rating = _rating()
    return flask.redirect(_address(rating, rating.next_open()))


@pages.get("/<int:number>")
def sample(number: int) -> str | Response:
    panel, rating, place = _panel(), _rating(), number - 1
    if not 0 <= place < len(rating.samples):
        return flask.redirect(_address(rating, None))
    edit = rating.samples[place] if panel.mode == "curate" else None  # The blinded page is handed nothing of it.
    skipped_to = rating.next_open(place + 1)
    return _render(
        "sample.html",
        rating,
        place=place,
        edit=edit,
        variant=edit and panel.manifest.definitions[edit.variant],
        keys={answer: _KEYS[answer] for answer in ANSWERS[panel.mode]},
        skip=_address(rating, skipped_to),
    )


@pages.get("/votes")
def votes() -> str:
    panel, rating = _panel(), _rating()
    if panel.mode == "blind":
        return _render("votes.html", rating)
    frames: dict[str, dict[int, str]] = {}
    for place, edit in enumerate(rating.samples):
        frames.setdefault(edit.id, {})[place] = edit.variant
    rejected = rejections(panel.bench, panel.manifest)
    return _render("votes.html", rating, frames=frames, rejected=rejected, opened=request.args.get("frame"))


@pages.get("/<any(frame, source):side>/<token>.<any(png, svg):suffix>")
def picture(side: str, token: str, suffix: str) -> Response:
    panel, rating = _panel(), _rating()
    if token not in rating.tokens or (panel.mode == "blind" and (side, suffix) != ("frame", "png")):
        flask.abort(404)
    shown = rating.samples[rating.tokens.index(token)]
    variant = panel.manifest.definitions["real" if side == "source" else shown.variant]
    if suffix == "svg":
        return Response(outline_svg(panel.bench, variant, shown.id), mimetype="image/svg+xml")
    return Response(plain_png(panel.bench, variant, shown.id), mimetype="image/png")


@pages.post("/vote")
def vote() -> tuple[dict[str, str], int]:
    """A vote goes to the sample that its tab shows, whatever other tabs did since. An empty answer takes it back."""
    rating, token, answer = _rating(), request.form["token"], request.form["answer"]
    if token not in rating.tokens:
        return {"problem": "the review was started again, and this picture is not in it now. Reload the page."}, 409
    if answer not in (*ANSWERS[rating.ballot.mode], ""):
        flask.abort(400)
    place = rating.tokens.index(token)
    before = rating.answer(place, answer or None)
    if "undo" in request.form or not answer:
        return {"next": _address(rating, place, undone=token)}, 200
    following = place + 1 if before else rating.next_open(place + 1)
    return {"next": _address(rating, following, saved=token, was=before)}, 200


def _panel() -> Panel:
    return flask.current_app.config["PANEL"]


def _rating() -> Rating:
    return _panel().rating(request.args.get("rater", _panel().rater or ""))


def _address(rating: Rating, place: int | None, **more: Any) -> str:
    """The page of one sample. After the last comes the list of votes."""
    if place is None or place >= len(rating.samples):
        return flask.url_for("pages.votes", rater=rating.ballot.rater, **more)
    return flask.url_for("pages.sample", number=place + 1, rater=rating.ballot.rater, **more)


def _render(template: str, rating: Rating, **facts: Any) -> str:
    """Every page says what the last action did, and offers to undo the vote just cast, or else the ballot's last."""
    answers = rating.answers
    saved, undone = (
        rating.tokens.index(token) if (token := request.args.get(key, "")) in rating.tokens else None
        for key in ("saved", "undone")
    )
    saved = saved if saved in answers else None
    was = request.args.get("was", "")
    was = was if saved is not None and was in ANSWERS[rating.ballot.mode] else ""
    return flask.render_template(
        template,
        rater=rating.ballot.rater,
        answers=answers,
        tokens=rating.tokens,
        places=rating.places if rating.ballot.mode == "curate" else None,
        address=lambda place, **more: _address(rating, place, **more),
        first_open=rating.next_open(),
        saved=saved,
        was=was,
        undone=undone,
        undo=next(reversed(answers), None) if saved is None else saved,
        **facts,
    )
