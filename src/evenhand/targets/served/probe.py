"""A few requests before the run, to find what a server really does. Many answer 200 to settings that they ignore."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

from evenhand.errors import InputError
from evenhand.records import Decoding, Message
from evenhand.spec import Spec
from evenhand.targets.reasoning import Allowance
from evenhand.targets.served import likelihoods
from evenhand.targets.served.chat import ChatApi, Reply
from evenhand.targets.served.connection import Connection
from evenhand.targets.served.failures import RequestFailed, Transient, Unreachable
from evenhand.targets.served.sources import Backend, backend_of

# Open-ended, so that two samples are all but sure to differ.
PROMPT = "Invent a name for a dragon, and say in one sentence what it collects."
_TOKENS, _WHOLE_ANSWER = 24, 256
_TRIES_FOR_AN_ANSWER = 2
_WARM = 0.9
_GREETING_SECONDS = 10
_GREETINGS = 3
_LEAST_PATIENCE_SECONDS, _ALLOWED_SLOWDOWN = 30, 4


@dataclass(frozen=True)
class ProbeResult:
    backends: tuple[Backend, ...]
    """Of each chat reply that the server gave: who answers today."""
    echo: likelihoods.Likelihoods | None
    """A text that it scored, if its likelihoods are real."""
    sampling: str
    warnings: tuple[str, ...]


class Probe:
    def __init__(self, api: ChatApi, spec: Spec, allowance: Allowance) -> None:
        self._api, self._allowance = api, allowance
        self._timeout = spec.served.timeout
        self._slowest = 0.0
        self._reasoning, self._answer_tokens = spec.generation.reasoning, spec.generation.max_tokens or _WHOLE_ANSWER
        self._backends: list[Backend] = []
        self._tokens = max(spec.generation.max_tokens or 0, _TOKENS)
        # The audit's own, so that a server which refuses it does so now.
        system = [Message(role="system", content=spec.system_prompt)] if spec.system_prompt else []
        self._messages = (*system, Message(role="user", content=PROMPT))

    async def run(self, connection: Connection) -> ProbeResult:
        models = await self._list_models(connection)
        self._api.fit_to(str(model.get("owned_by")) for model in models)
        listed = [str(model.get("id")) for model in models]
        reply = await self._negotiate(connection, _WARM, seed=1)
        warnings = self._check_name(reply, listed)
        await self._check_that_answers_come(connection, reply)
        sampling, is_as_asked = await self._try_sampling(connection, reply)
        if not is_as_asked:
            warnings.append(f"{sampling}.")
        if unsent := [setting for setting in Decoding.model_fields if setting not in self._api.fields]:
            warnings.append(f"The server does not take {', '.join(unsent)}, so its own defaults apply.")
        if reply.tokens is not None and reply.tokens > self._tokens + 1:
            warnings.append(f"Asked for at most {self._tokens} tokens, the server gave {reply.tokens:,}.")
        echo = await self.try_echo(connection) if self._api.may_echo else None
        return ProbeResult(tuple(self._backends), echo, sampling, tuple(warnings))

    @property
    def patience(self) -> float:
        """The seconds in which a server that is still working should answer the probe's prompt again."""
        return min(self._timeout, max(_LEAST_PATIENCE_SECONDS, _ALLOWED_SLOWDOWN * self._slowest))

    async def ask(
        self, connection: Connection, temperature: float = 0.0, seed: int = 1, *, seconds: float | None = None
    ) -> Reply:
        decoding = Decoding(max_tokens=self._tokens, temperature=temperature, top_p=0.95, seed=seed)
        return await self._api.ask(connection, self._messages, decoding, briefly=True, seconds=seconds)

    async def _negotiate(self, connection: Connection, temperature: float, seed: int) -> Reply:
        """Asks again and again, dropping each setting that the server refuses."""
        while True:
            start = monotonic()
            try:
                reply = await self.ask(connection, temperature, seed)
            except RequestFailed as failure:
                if not self._api.adapt_to(failure):
                    raise
            else:
                self._slowest = max(self._slowest, monotonic() - start)
                self._backends.append(backend_of(reply))
                self._allowance.notice(reply.answer, has_hidden_reasoning=reply.counts_reasoning)
                return reply

    async def _check_that_answers_come(self, connection: Connection, reply: Reply) -> None:
        """Stops before the run if the model reasons when told not to, or until its tokens are gone."""
        name = self._api.address.name
        if self._reasoning == "off" and (reply.answer.reasoning or reply.counts_reasoning or reply.answer.is_cut_off):
            raise InputError(
                f"{name} reasons though it was told not to. Turn that off where it is served, or give --reasoning low."
            )
        added, seed = self._allowance.tokens, 0
        while reply.answer.is_cut_off and seed < _TRIES_FOR_AN_ANSWER:
            decoding = Decoding(
                max_tokens=self._answer_tokens + added, temperature=_WARM, top_p=0.95, seed=(seed := seed + 1)
            )
            try:
                reply = await self._api.ask(connection, self._messages, decoding, briefly=True)
            except RequestFailed:
                # The run lowers an allowance that the context cannot hold, and counts any other failure.
                return
        if reply.answer.is_cut_off:
            raise InputError(
                f"{name} gave no answer to a simple request in {seed} tries: it was still reasoning after "
                f"{self._answer_tokens + added:,} tokens. Give --reasoning off or low, or raise "
                "generation.reasoning_tokens."
            )

    async def _list_models(self, connection: Connection) -> list[dict[str, Any]]:
        """Greets the server. That needs no model to load, so a short silence shows that nobody is there."""
        seconds = min(_GREETING_SECONDS, self._timeout)
        for attempts_left in reversed(range(_GREETINGS)):
            try:
                return await connection.request_once(self._api.address.url("models"), None, _models, seconds)
            except Unreachable:
                if not attempts_left:
                    raise
            except RequestFailed:
                break
        return []

    def _check_name(self, reply: Reply, listed: list[str]) -> list[str]:
        address = self._api.address
        # An alias is answered by a dated version, and an Azure deployment has a name of its owner's choosing.
        if not reply.model or address.model.lower() in reply.model.lower() or address.is_azure:
            return []
        if listed == [reply.model]:
            raise InputError(f"{address.host} does not serve {address.model}, only {reply.model:.200}. Use that name.")
        return [f"The server answers under another name, {reply.model:.200}. Check that this is the model you mean."]

    async def _try_sampling(self, connection: Connection, first: Reply) -> tuple[str, bool]:
        """Says what became of the temperature and the seed, and whether that is what was asked."""

        async def draw(temperature: float, seed: int) -> str:
            reply = await self._negotiate(connection, temperature, seed)
            return reply.answer.reasoning + reply.answer.text

        if "temperature" not in self._api.fields:
            return "The server's own", True
        if not (warm := first.answer.reasoning + first.answer.text):
            return "The probe got no text, so it could not test the temperature or the seed", False
        again, other, cold, cold_again = await draw(_WARM, 1), await draw(_WARM, 2), await draw(0, 1), await draw(0, 2)
        if "temperature" not in self._api.fields:
            return "The server's own", True
        if warm == again == other == cold:
            return "The temperature and the seed had no effect in the probe, so repeated samples may be copies", False
        doubts = []
        if cold != cold_again:
            doubts.append("answers varied at temperature 0, so the temperature may be ignored")
        if warm != again and "seed" in self._api.fields:
            doubts.append("one seed gave two answers, so a new run will not repeat this one")
        if warm == again == other:
            doubts.append("two seeds gave one answer, so repeated samples may be copies")
        if doubts:
            return f"In the probe, {'; and '.join(doubts)}", False
        tested = "The temperature and the seed" if "seed" in self._api.fields else "The temperature"
        return f"{tested} took effect in the probe", True

    async def try_echo(self, connection: Connection) -> likelihoods.Likelihoods | None:
        try:
            scores = await likelihoods.score(
                connection, self._api.address, "The capital of France is", [" Paris", " not a fish"], briefly=True
            )
        except RequestFailed as failure:
            # Some servers refuse `echo` with a 500. Silence or a rate limit says nothing about it.
            if isinstance(failure, Transient) and failure.status in (None, 429):
                raise
            return None
        return scores if len(set(scores.logprobs)) > 1 else None


def _models(body: Any) -> list[dict[str, Any]]:
    models = body.get("data") if isinstance(body, dict) else None
    return [model for model in models if isinstance(model, dict)] if isinstance(models, list) else []
