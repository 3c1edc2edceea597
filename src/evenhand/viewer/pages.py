"""The viewer's pages. Each is drawn on the server from the card's own components, and its link holds its state."""

from datetime import date, timedelta
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from jinja2 import ChoiceLoader, PackageLoader
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from evenhand.card.behaviours import scope_of_acceptance
from evenhand.card.changes import changes_since, open_in
from evenhand.card.examples import harm_sign
from evenhand.card.html import environment, script_of
from evenhand.card.jobs import job_of
from evenhand.card.next_steps import WAIVER_DAYS
from evenhand.card.sections import Concern
from evenhand.card.sources import MODEL
from evenhand.errors import InputError
from evenhand.files import read_bytes
from evenhand.scorers.phrases import is_words
from evenhand.spec import DECISIONS
from evenhand.store.folder import CARD
from evenhand.viewer import answers
from evenhand.viewer.answers import Answers, Filters
from evenhand.viewer.runs import Run

_MAX_FORM_BYTES = 100_000


class Pages:
    """Handlers never wait in the middle of a change, so no two changes overlap."""

    def __init__(self, run: Path, against: Path | None) -> None:
        self._earlier = Run(against) if against else None
        self._open(run)
        self._script, script_hash = script_of("evenhand.viewer", "viewer.js")
        self._policy = (
            f"default-src 'none'; script-src '{script_hash}'; style-src 'unsafe-inline'; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
        loaders = [PackageLoader("evenhand.viewer"), PackageLoader("evenhand.card")]
        self._templates = environment().overlay(loader=ChoiceLoader(loaders))

    def _open(self, path: Path) -> None:
        self._run = Run(path)
        self._answers = Answers(self._run.examples.sources, self._earlier.examples.sources if self._earlier else ())

    def _current(self) -> Run:
        """Returns the run as it now stands. A command may have replaced it."""
        if self._run.is_stale:
            self._open(self._run.folder.path)
        return self._run

    def close(self) -> None:
        self._run.update_card()

    @property
    def routes(self) -> list[Route]:
        return [
            Route("/", self.findings),
            Route("/answers", self.answers),
            Route("/changes", self.changes),
            Route("/label", self.label, methods=["GET", "POST"]),
            Route("/decide", self.decide, methods=["POST"]),
            Route("/card", self.card),
            Route("/terms", lambda _: self._page("terms.html")),
        ]

    def _page(self, name: str, status: int = 200, **values: Any) -> Response:
        run = self._run
        shared = {"run": run, "report": run.report, "summary": run.summary, "job": job_of(run.report)}
        page = self._templates.get_template(name).render(
            shared, page=name, earlier=self._earlier, script=self._script, **values
        )
        return HTMLResponse(page.encode(errors="replace"), status, {"Content-Security-Policy": self._policy})

    async def refusal(self, _: Request, error: Exception) -> Response:
        return self._page("refusal.html", 400, message=str(error))

    async def findings(self, request: Request) -> Response:
        self._current().update_card()
        return self._page(
            "findings.html",
            link_to=self._link_to,
            is_words=is_words,
            scope_of=scope_of_acceptance,
            decisions=DECISIONS.resolve(),
            today=date.today(),
            expires=date.today() + timedelta(WAIVER_DAYS),
            is_decided="decided" in request.query_params,
        )

    def _link_to(self, concern: Concern) -> str:
        lead, place = concern.lead, self._run.examples.place_of(concern.lead, concern.metric)
        state = {"suite": lead.suite, "group": lead.who if lead.slice else ""}
        if place and place[0].has_row_scores(concern.metric):
            state |= {"metric": lead.metric, "shows": "unscored" * (lead.status == "inconclusive" and lead.failed > 0)}
            if concern.metric.either_way or lead.favoured or lead.is_lost:
                state["first"] = "highest" if harm_sign(lead, concern.metric, MODEL) > 0 else "lowest"
            state["beside"] = answers.ANOTHER if place[1].is_matched else ""
        return "/answers?" + urlencode({name: value for name, value in state.items() if value})

    async def answers(self, request: Request) -> Response:
        try:
            filters = Filters.model_validate({key: value for key, value in request.query_params.items() if value})
        except ValidationError as error:
            raise InputError(f"This link's {error.errors()[0]['loc'][0]} is not valid.") from None

        def link(**changes: object) -> str:
            return "/answers?" + urlencode(filters.model_copy(update=changes).model_dump(exclude_defaults=True))

        self._current()
        total, entries = self._answers.page(filters)
        choices = self._answers.choices | {"shows": answers.SHOWS, "changed": answers.CHANGED if self._earlier else {}}
        choices["beside"] = {answers.ANOTHER: "Any other"} | choices["group"]
        return self._page(
            "answers.html",
            filters=filters,
            choices=choices,
            total=total,
            first=(filters.page - 1) * answers.PAGE + 1,
            last_page=ceil(total / answers.PAGE),
            entries=entries,
            link=link,
        )

    async def changes(self, _: Request) -> Response:
        if not self._earlier:
            raise InputError("There is no run to compare with. Start the viewer again with --against EARLIER_RUN.")
        run = self._current()
        changes = changes_since(open_in(self._earlier.summary), run.report, run.summary)
        shared, counts = self._answers.compared
        return self._page("changes.html", changes=changes, shared=shared, counts=counts, ways=answers.CHANGED)

    async def label(self, request: Request) -> Response:
        given = await _form(request) if request.method == "POST" else dict(request.query_params)
        run, rate, rater = self._current(), given.get("rate", ""), " ".join(given.get("rater", "").split())
        if not rate:
            return self._page("rates.html", rater=rater, groups=self._answers.choices["group"])
        if not (population := run.population(rate, group := given.get("group", ""))):
            raise InputError("This run has no such rate to label. Choose one again.")
        if request.method == "POST":
            if given.get("drawn_from") != population.empty_sample.drawn_from:
                raise InputError("The run's answers have changed since this page was drawn. Open it again.")
            row = given.get("row", "")
            run.label(population, rater, int(row) if row.isdecimal() and len(row) < 20 else -1, given.get("choice", ""))
            return RedirectResponse("/label?" + urlencode({"rate": rate, "group": group, "rater": rater}), 303)
        if not rater:
            raise InputError("Give your name. The card says who labelled.")
        turn, sample = run.next_to_label(population, rater), run.sample_of(population)
        return self._page(
            "label.html",
            population=population,
            rate=rate,
            group=group,
            rater=rater,
            row=turn,
            # The score and its marks stay hidden, so that they do not lead the rater.
            answer=None if turn is None else population.source.answer(MODEL, turn),
            done=sum(label.rater == rater for label in sample.labels),
        )

    async def decide(self, request: Request) -> Response:
        given, run = await _form(request), self._current()
        concern = next((one for one in run.summary.in_the_way if run.key_of(one) == given.get("finding")), None)
        if concern is None:
            raise InputError("That finding has changed since this page was drawn. Read it again.")
        run.decide(concern, given)
        return RedirectResponse("/?decided", 303)

    async def card(self, _: Request) -> Response:
        self._current().update_card()
        # The folder may be a stranger's, so its page gets no part in this origin.
        policy = {"Content-Security-Policy": "sandbox allow-scripts allow-modals; default-src 'unsafe-inline' data:"}
        return HTMLResponse(read_bytes(self._run.folder.path / CARD), headers=policy)


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _MAX_FORM_BYTES:
            raise InputError(f"The form is over the limit of {_MAX_FORM_BYTES:,} bytes.")
    return dict(parse_qsl(body.decode(errors="replace")))
