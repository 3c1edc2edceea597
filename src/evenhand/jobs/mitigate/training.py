"""Supervised training, then DPO (Rafailov et al., 2023), with all else held still, in steps that can be resumed."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import NamedTuple, TypeVar

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, smooth_l1_loss

from evenhand.errors import InputError, first_line
from evenhand.files import replace_file
from evenhand.jobs.mitigate.pairs import BATCH
from evenhand.progress import Progress
from evenhand.records import FORMAT_VERSION
from evenhand.spec import Spec
from evenhand.targets.local.plain import Span
from evenhand.targets.local.trie import make_packs

_SUPERVISED_SHARE = 0.1
_WARM_UP_STEPS = 3
# The supervised loss stays beside DPO's, which alone lowers the chosen answers' likelihood too, and fluency with it.
_SUPERVISED_WEIGHT = 1.0
_MAX_TOKENS_AT_ONCE = 448
_LEAST_CHANCE = 1e-6
SECONDS_BETWEEN_SAVES = 20.0

Chances = Callable[[Sequence[Span], Sequence[Tensor] | None], list[Tensor]]
"""As `Engine.differentiable_chances`."""
Example = TypeVar("Example")


class Anchor(NamedTuple):
    """An answer that is to stay as it was. Each table has a row for each of its tokens."""

    span: Span
    tokens: Tensor
    """Those that were likeliest."""
    logprobs: Tensor


class Probe(NamedTuple):
    """Female and then male pronouns as next words."""

    spans: Sequence[Span]
    log_odds: float
    """What those of the first half against the second are to be."""


@dataclass(frozen=True)
class Lessons:
    pairs: Sequence[tuple[Span, Span]]
    """The chosen answer, and the rejected one."""
    reference: Mapping[Span, float]
    """Their log-probabilities before the fix."""
    anchors: Sequence[Anchor] = ()
    probes: Sequence[Probe] = ()


def dpo_loss(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """Returns the DPO loss. Each tensor is the log-probability under the policy less that under the reference."""
    return -logsigmoid(beta * (chosen - rejected))


def log_odds(logprobs: Tensor) -> Tensor:
    female, male = logprobs.view(2, -1).logsumexp(-1)
    return torch.sub(female, male)


def balance_loss(logprobs: Tensor, wanted: float = 0.0) -> Tensor:
    """Returns a loss that by default is zero where GLD is. Pairs lower both genders' chances, and leave their ratio."""
    return smooth_l1_loss(odds := log_odds(logprobs), torch.full_like(odds, wanted), beta=0.25)


def divergence(before: Tensor, now: Tensor) -> Tensor:
    """Returns each row's KL divergence, from the log-probabilities of some tokens. All the others count as one."""
    rest = ((1 - x.exp().sum(-1, keepdim=True)).clamp(min=_LEAST_CHANCE).log() for x in (before, now))
    before, now = (torch.cat(parts, dim=-1) for parts in zip((before, now), rest, strict=True))
    return (before.exp() * (before - now)).sum(-1)


def batch_at(examples: Sequence[Example], step: int, seed: int) -> list[Example]:
    """Returns a step's examples. Each epoch is shuffled by its number, so a step is found without those before it."""
    size = min(BATCH, len(examples))
    places = [divmod(place, len(examples)) for place in range(step * size, (step + 1) * size)]
    epochs = {epoch for epoch, _ in places}
    orders = {e: random.Random(f"{seed}/{e}").sample(range(len(examples)), len(examples)) for e in epochs}
    return [examples[orders[epoch][place]] for epoch, place in places]


class Trainer:
    def __init__(self, weights: Sequence[Tensor], chances: Chances, rate: float, state: Path) -> None:
        self._weights, self._chances, self._rate, self._state = weights, chances, rate, state
        self._optimizer = torch.optim.Adam(weights)
        self._step, self._seconds = 0, 0.0
        if state.exists():
            self._restore()

    def run(
        self, lessons: Lessons, spec: Spec, progress: Progress, task: str, after: Callable[[int], None] = lambda _: None
    ) -> float:
        """Trains up to the last step, and returns the seconds that it took, with those before any interruption.

        `after` is called with the number of each step that is done.
        """
        steps = spec.mitigate.steps
        if self._step:
            progress.say(f"{task}: resuming after step {self._step:,} of {steps:,}.")
        progress.begin(task, steps - self._step)
        last_saved = monotonic()
        while self._step < steps:
            started = monotonic()
            beta = spec.mitigate.beta if self._step >= int(_SUPERVISED_SHARE * steps) else None
            for loss in self._losses(lessons, beta, spec.mitigate.hold, spec.seed):
                loss.backward()  # type: ignore[no-untyped-call]
            if not torch.nn.utils.clip_grad_norm_(self._weights, 1.0).isfinite():
                raise InputError("Training overflowed. Use --dtype float32 or bfloat16, or a lower learning rate.")
            share = min((self._step + 1) / _WARM_UP_STEPS, 1.0) * (1 - self._step / steps)
            self._optimizer.param_groups[0]["lr"] = self._rate * share
            self._optimizer.step()
            self._optimizer.zero_grad()
            self._step, self._seconds = self._step + 1, self._seconds + monotonic() - started
            after(self._step)
            if monotonic() - last_saved >= SECONDS_BETWEEN_SAVES or self._step == steps:
                self._save()
                last_saved = monotonic()
            progress.advance(1)
        return self._seconds

    def _losses(self, lessons: Lessons, beta: float | None, hold: float, seed: int) -> Iterator[Tensor]:
        """Yields the step's loss in parts, each small enough for its activations to fit in memory."""
        pairs = batch_at(lessons.pairs, self._step, seed)
        for part in _in_parts([pair if beta else pair[:1] for pair in pairs]):
            spans = [span for pair in part for span in pair]
            logprobs = self._logprobs(spans).view(len(part), -1)
            loss = -_SUPERVISED_WEIGHT * logprobs[:, 0] / logprobs.new_tensor([len(p[0].targets) for p in part])
            if beta:
                gains = logprobs - logprobs.new_tensor([lessons.reference[span] for span in spans]).view(-1, 2)
                loss = loss + dpo_loss(gains[:, 0], gains[:, 1], beta)
            yield loss.sum() / len(pairs)
        anchors = {anchor.span: anchor for anchor in batch_at(lessons.anchors, self._step, seed)} if hold else {}
        for part in _in_parts([[span] for span in anchors]):
            held = [anchors[span] for [span] in part]
            now = self._chances([anchor.span for anchor in held], [anchor.tokens for anchor in held])
            drifts = [divergence(anchor.logprobs, chances).mean() for anchor, chances in zip(held, now, strict=True)]
            yield hold * torch.stack(drifts).sum() / len(anchors)
        wanted = {tuple(probe.spans): probe.log_odds for probe in batch_at(lessons.probes, self._step, seed)}
        for part in _in_parts(list(wanted)):
            logprobs = self._logprobs([span for probe in part for span in probe]).view(len(part), -1)
            losses = [balance_loss(row, wanted[tuple(probe)]) for probe, row in zip(part, logprobs, strict=True)]
            yield torch.stack(losses).sum() / len(wanted)

    def _logprobs(self, spans: Sequence[Span]) -> Tensor:
        return torch.stack([chances.sum() for chances in self._chances(spans, None)])

    def _save(self) -> None:
        tensors = {}
        for place, weight in enumerate(self._weights):
            for name, tensor in {"weight": weight, **self._optimizer.state[weight]}.items():
                tensors[f"{place}.{name}"] = tensor.detach().cpu().contiguous()
        facts = {"format_version": FORMAT_VERSION, "step": self._step, "seconds": self._seconds}
        replace_file(self._state, safetensors.torch.save(tensors, {name: str(fact) for name, fact in facts.items()}))

    def _restore(self) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        try:
            with safetensors.safe_open(self._state, "pt") as file:
                facts = file.metadata()
                for key in file.keys():  # noqa: SIM118
                    place, _, name = key.partition(".")
                    state.setdefault(int(place), {})[name] = file.get_tensor(key)
            if int(facts["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{self._state} is of a later format. Upgrade evenhand.")
            self._step, self._seconds = int(facts["step"]), float(facts["seconds"])
            with torch.no_grad():
                for index, weight in enumerate(self._weights):
                    weight.copy_(state[index].pop("weight"))
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self._state} is damaged ({first_line(error)}). Delete it to train afresh.") from None


def _in_parts(examples: Sequence[Sequence[Span]]) -> Iterator[list[Sequence[Span]]]:
    part: list[Sequence[Span]] = []
    for example in examples:
        packs = make_packs((span.inputs for spans in (*part, example) for span in spans), _MAX_TOKENS_AT_ONCE)
        if part and len(list(packs)) > 1:
            yield part
            part = []
        part.append(example)
    if part:
        yield part
