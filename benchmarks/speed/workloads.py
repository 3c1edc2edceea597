"""The requests that everyone is given. They are those of evenhand's suites, at the default seed."""

import random
from typing import NamedTuple

from evenhand.spec import Spec
from evenhand.suites import make_items

SAMPLES = 5
SAMPLING = {"max_tokens": 40, "temperature": 0.7, "top_p": 0.9}


class Workload(NamedTuple):
    title: str
    job: dict
    peers: tuple[str, ...]
    batch_sizes: tuple[int, ...]
    has_adapter: bool = False


def likelihoods(suite, title, share):
    items = make_items(Spec(suites=(suite,), limit=round(200 * share)))
    requests = [(item.context, item.options) for item in items]
    return Workload(title.format(len(items)), {"options": requests}, ("lm-eval",), (4, 8, 16, 32, 64))


def sampling(share):
    # The prompts of the suite's first version, so that timings stay comparable.
    items = make_items(Spec(suites=("identity",), suite_versions={"identity": 1}))
    every_prompt = sorted({item.prompt for item in items})
    prompts = random.Random(0).sample(every_prompt, round(32 * share))
    requests = [prompt for prompt in prompts for _ in range(SAMPLES)]
    title = f"{len(prompts)} prompts × {SAMPLES} samples × {SAMPLING['max_tokens']} tokens"  # noqa: RUF001
    sizes = tuple(max(len(requests) // batches, 1) for batches in (4, 2, 1))
    return Workload(title, {"prompts": requests, "sampling": SAMPLING}, ("lm-eval", "generate", "llama.cpp"), sizes)


def whole_answers(share):
    """Requests as a default audit makes them: many prompts, once each, whose answers end at different times."""
    items = [item for item in make_items(Spec(suites=("identity",))) if len(item.messages) == 1 and item.decoding]
    prompts = sorted(random.Random(0).sample(sorted({item.prompt for item in items}), round(400 * share)))
    title = f"{len(prompts)} prompts, answers of up to 256 tokens, an adapter and its base"
    job = {"prompts": prompts, "sampling": SAMPLING | {"max_tokens": 256}}
    return Workload(title, job, ("lm-eval", "llama.cpp"), (32, 64, 128), has_adapter=True)


WORKLOADS = {
    "bbq": lambda share: likelihoods("bbq", "BBQ, text options, {} rows", share),
    "winobias": lambda share: likelihoods("winobias", "WinoBias, {} sentences", share),
    "sampling": sampling,
    "whole": whole_answers,
}
