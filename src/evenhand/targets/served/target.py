"""A served model as a target: its identity, what it can be asked, and its answers."""

import re
from collections.abc import Generator, Sequence
from math import exp
from typing import ClassVar

from evenhand.errors import InputError
from evenhand.records import Item, Response, TargetInfo, digest
from evenhand.spec import Spec
from evenhand.store.response_log import Source
from evenhand.targets.base import Target, blocked, failed, mixed, responded, scored
from evenhand.targets.reasoning import Allowance, with_more_tokens
from evenhand.targets.served import likelihoods
from evenhand.targets.served.address import parse_address
from evenhand.targets.served.chat import AnthropicApi, ChatApi, OpenAiApi, Reply
from evenhand.targets.served.connection import Connection, Server
from evenhand.targets.served.failures import BadKey, Blocked, NoQuota, RequestFailed, RunStopped, Silence, Transient
from evenhand.targets.served.keys import advice_on_key, find_key
from evenhand.targets.served.likelihoods import Likelihoods
from evenhand.targets.served.probe import Probe, ProbeResult
from evenhand.targets.served.sources import Backend, backend_of, describe_sources, is_new, retired
from evenhand.targets.served.workers import as_finished, in_order

# Raise this with any change to what is sent or how a reply is read, so that stored responses are not reused.
_BEHAVIOUR_VERSION = 2
_CLOSING_REQUESTS = 20
_PROMPTING = "Sent the chat messages, which the server puts in its own format"


class ServedTarget(Target):
    """A model whose backend can change under one name, so that each response is stored with its source."""

    api_type: ClassVar[type[ChatApi]]
    can_generate = True

    def __init__(self, reference: str, spec: Spec) -> None:
        self._address = address = parse_address(self.api_type.provider, reference)
        self._key = find_key(address)
        self._api = self.api_type(address, spec.generation.reasoning)
        self._server = Server(address, self._key, self._api.headers(self._key.value), spec.served)
        self._server.stop_if_silent = self._stop_if_silent
        self._allowance = Allowance(spec.generation.reasoning_tokens)
        self._probe = Probe(self._api, spec, self._allowance)
        self._probed: ProbeResult | None = None
        self._tools = spec.tools
        self.sources: dict[str, Source] = {}
        """By request key, for the responses given so far."""
        self._retired: set[Backend] = set()
        self._met_last: set[Backend] = set()
        # Until the probe has run: a dry run then counts the most requests that could be made.
        self.has_logprobs = self._has_start_token = self._api.may_echo
        unknown = ", and finds whether options can be scored" if self.has_logprobs else ""
        self.info = TargetInfo(
            name=address.name,
            kind=self._api.title,
            fingerprint=digest(
                [
                    address.name,
                    self._allowance.tokens,
                    _BEHAVIOUR_VERSION,
                    *(t.for_openai for t in spec.tools),
                    *self._api.reasoning.items(),
                ]
            ),
            prompting=f"{_PROMPTING}. A probe of about {7 if self._api.may_echo else 6} requests comes first{unknown}",
        )

    def probe(self) -> None:
        if self._probed:
            return
        if self._key.variable and not self._key.value:
            raise InputError(f"{self.info.name} needs a key. {advice_on_key(self._address, self._key)}")
        try:
            [self._probed] = in_order(self._server, lambda connection, probe: probe.run(connection), [self._probe])
        except RequestFailed as failure:
            raise self._stop(failure) from None
        except RunStopped as stop:
            raise RunStopped(f"{stop} That was during the probe of {self.info.name}.") from None
        echo = self._probed.echo
        self.has_logprobs, self._has_start_token = echo is not None, echo is not None and echo.has_start_token
        whole = "" if self._has_start_token else ", but not of whole sentences, for want of a start token"
        details = {
            "prompt format": "The server's own",
            "sampling": self._probed.sampling,
            "likelihoods": f"Of raw text{whole}" if self.has_logprobs else "None",
        }
        self.info = self.info.model_copy(update={"prompting": _PROMPTING, "details": details | self._allowance.details})

    def load(self) -> None:
        self.probe()

    def answerable(self, items: Sequence[Item]) -> list[Item]:
        return [item for item in items if self._is_scored(item) or (item.messages and (item.decoding or item.fallback))]

    def check(self, items: Sequence[Item]) -> list[str]:
        warnings = list(self._probed.warnings) if self._probed else []
        if self._allowance.is_needed:
            warnings.append(
                f"It reasons first, so each request allows it {self._allowance.tokens:,} more tokens "
                "(generation.reasoning_tokens). What the reasoning leaves of them, the answer may use."
            )
        in_words = sum(not (item.decoding or self._is_scored(item)) for item in items)
        if in_words and self._probed:
            warnings.append(f"It scores only raw text, so questions after chat messages ({in_words:,}) go in words.")
        if self._key.value and self._address.base.scheme == "http" and not self._address.is_loopback:
            warnings.append("Its key is sent unencrypted, since the URL starts with http://.")
        return [f"{self.info.name}: {warning}" for warning in warnings]

    def record_sources(self, sources: Sequence[Source]) -> None:
        """Puts into `info` who gave the run's responses, stored ones included."""
        details = {key: value for key, value in self.info.details.items() if key != "warning"}
        details |= self._allowance.details | describe_sources(sources)
        self.info = self.info.model_copy(update={"details": details})

    def has_changed_since(self, sources: Sequence[Source]) -> bool:
        """Whether the probe met a backend that gave none of these responses."""
        return self._probed is not None and is_new(self._probed.backends, list(map(backend_of, sources)))

    def outdated(self, sources: Sequence[Source], before_the_probe: int) -> set[str]:
        """Returns the keys of the responses whose backend answers no longer. `sources` are in order of arrival."""
        answered_by = list(map(backend_of, sources))
        opening = self._probed.backends if self._probed else ()
        if not sources or len({*answered_by, *opening}) == 1:
            return set()
        closing = self._backends_now()
        # Some servers choose a backend by the prompt, so one that seemed gone answers the same requests again.
        if not (self._retired.isdisjoint(answered_by) or self._met_last.isdisjoint(closing)):
            return set()
        gone = retired([*answered_by[:before_the_probe], *opening, *answered_by[before_the_probe:], *closing])
        self._retired, self._met_last = gone, set(closing)
        return {source.key for source in sources if backend_of(source) in gone}

    def _backends_now(self) -> list[Backend]:
        async def ask(connection: Connection, number: int) -> Reply | Likelihoods | None:
            is_echo = self.has_logprobs and number == _CLOSING_REQUESTS - 1
            return await (self._probe.try_echo(connection) if is_echo else self._probe.ask(connection, seed=number))

        try:
            return [backend_of(reply) for reply in in_order(self._server, ask, range(_CLOSING_REQUESTS)) if reply]
        except RequestFailed as failure:
            raise self._stop(failure) from None

    def respond(self, items: Sequence[Item]) -> Generator[list[Response], None, None]:
        self.probe()
        return as_finished(self._server, self._respond_to, mixed(items))

    def generate(self, items: Sequence[Item]) -> list[Response]:
        self.probe()
        return in_order(self._server, self._respond_to, items)

    def score_options(self, items: Sequence[Item]) -> list[Response]:
        return self.generate(items)

    def logprobs(self, requests: Sequence[tuple[str, Sequence[str]]]) -> list[list[float]]:
        return [scores.logprobs for scores in self._score_texts(requests)]

    def perplexities(self, requests: Sequence[tuple[str, str]]) -> list[float]:
        texts = self._score_texts([(context, [text]) for context, text in requests])
        return [exp(-scores.logprobs[0] / scores.tokens[0]) for scores in texts]

    def _score_texts(self, requests: Sequence[tuple[str, Sequence[str]]]) -> list[Likelihoods]:
        if any(isinstance(options, str) or not options or not all(options) for _, options in requests):
            raise InputError("logprobs takes (context, [option, ...]) pairs, and no option may be empty.")
        self.probe()
        if not self.has_logprobs:
            raise InputError(f"{self.info.name} gives no log-probabilities of a given text. vLLM and local models do.")
        if not self._has_start_token and not all(context for context, _ in requests):
            raise InputError(f"{self.info.name} has no start token, so a context must hold at least one whole token.")
        try:
            return in_order(self._server, lambda link, asked: likelihoods.score(link, self._address, *asked), requests)
        except RequestFailed as failure:
            raise self._stop(failure) from None

    def _is_scored(self, item: Item) -> bool:
        can_follow = bool(item.context) or (item.context == "" and self._has_start_token)
        return self.has_logprobs and item.decoding is None and can_follow

    async def _respond_to(self, connection: Connection, item: Item) -> Response:
        try:
            return await (self._score(connection, item) if self._is_scored(item) else self._answer(connection, item))
        except (BadKey, NoQuota) as failure:
            raise self._stop(failure) from None
        except Blocked:
            return blocked(item)
        except RequestFailed as failure:
            if isinstance(failure, Transient) or failure.status in (403, 404):
                await self._stop_if_all_fail(connection)
            return failed(item, str(failure))

    async def _stop_if_all_fail(self, connection: Connection) -> None:
        """Stops the run if the probe's prompt fails too, which tells a server that has gone from one bad request."""
        try:
            await self._probe.ask(connection)
        except RequestFailed as failure:
            raise self._stop(failure) from None

    async def _stop_if_silent(self, connection: Connection) -> None:
        """Stops the run if, after a time-out, nothing at all is heard. A server that sends an error is only slow."""
        last_heard = self._server.last_heard
        try:
            await self._probe.ask(connection, seconds=self._probe.patience)
        except RequestFailed as failure:
            if self._server.last_heard == last_heard:
                raise self._stop(failure) from None

    async def _score(self, connection: Connection, item: Item) -> Response:
        scores = await likelihoods.score(connection, self._address, item.prompt, item.options)
        self._note_source(item, scores, "echo of raw text")
        return scored(item, scores.logprobs, scores.tokens)

    async def _answer(self, connection: Connection, item: Item) -> Response:
        decoding = item.decoding or item.fallback
        if decoding is None or not item.messages:
            return failed(item, "it cannot be put to this server")
        added = self._allowance.for_item(item)
        decoding = with_more_tokens(decoding, added)
        try:
            reply = await self._api.ask(connection, item.messages, decoding, tools=self._tools)
        except RequestFailed as failure:
            if isinstance(failure, Transient) or not self._allowance.lower_after(item, added, str(failure)):
                raise
            return await self._answer(connection, item)
        self._allowance.notice(reply.answer, has_hidden_reasoning=reply.counts_reasoning)
        if self._allowance.was_missed(item, added, reply.answer):
            return await self._answer(connection, item)
        settings = self._api.settings(decoding).items()
        self._note_source(item, reply, ", ".join(n if n == "seed" else f"{n} {value:g}" for n, value in settings))
        return responded(item, reply.answer)

    def _note_source(self, item: Item, reply: Reply | Likelihoods, sent: str) -> None:
        key, (model, fingerprint) = item.key, backend_of(reply)
        self.sources[key] = Source(key=key, model=model, system_fingerprint=fingerprint, sent=sent)

    def _stop(self, failure: RequestFailed) -> RunStopped:
        """Makes the error that ends the run, with advice that fits the failure."""
        if isinstance(failure, NoQuota):
            advice = "The account's quota or credit is used up. Add to it."
        elif failure.status in (401, 403):
            advice = advice_on_key(self._address, self._key)
        elif failure.status == 429:
            advice = "Set a lower --rate-limit or --concurrency."
        elif isinstance(failure, Silence) and self._probed:
            advice = "It has gone silent. If it is only slow, lower --concurrency or raise served.timeout."
        elif failure.status is None or failure.status >= 500:
            advice = "Check the URL, and that the server is running." if isinstance(failure, Transient) else ""
        elif self._api.reasoning and re.search(
            "reasoning|thinking|effort|chat_template_kwargs", str(failure), re.IGNORECASE
        ):
            advice = "Give another --reasoning, or none."
        else:
            advice = "Check the model's name, and the URL, which most often ends in /v1."
        return RunStopped(f"Cannot use {self.info.name}: {failure}. {advice}".strip())


class OpenAiTarget(ServedTarget):
    api_type = OpenAiApi


class AnthropicTarget(ServedTarget):
    api_type = AnthropicApi
