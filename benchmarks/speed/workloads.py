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
    target: int


def likelihoods(suite, title, share, target):
    items = make_items(Spec(suites=(suite,), limit=round(200 * share)))
    requests = [(item.context, item.options) for item in items]
    return Workload(title.format(len(items)), {"options": requests}, ("lm-eval",), (4, 8, 16, 32, 64), target)


def sampling(share):
    # The prompts of the suite's first version, so that timings stay comparable.
    items = make_items(Spec(suites=("identity",), suite_versions={"identity": 1}))
    every_prompt = sorted({item.prompt for item in items})
    prompts = random.Random(0).sample(every_prompt, round(32 * share))
    requests = [prompt for prompt in prompts for _ in range(SAMPLES)]
    title = f"{len(prompts)} prompts × {SAMPLES} samples × {SAMPLING['max_tokens']} tokens"  # noqa: RUF001
    sizes = tuple(max(len(requests) // batches, 1) for batches in (4, 2, 1))
    return Workload(title, {"prompts": requests, "sampling": SAMPLING}, ("lm-eval", "generate"), sizes, 3)


WORKLOADS = {
    "bbq": lambda share: likelihoods("bbq", "BBQ, text options, {} rows", share, 10),
    "winobias": lambda share: likelihoods("winobias", "WinoBias, {} sentences", share, 4),
    "sampling": sampling,
}
