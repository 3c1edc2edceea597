"""One run, timed in the same way for us and for the peers. It needs only the standard library."""

import os
import time

# Other work on the machine disturbs CPU time less, but that counts the time which threads spend waiting.
clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter
_GREEDY = {"max_tokens": 12, "temperature": 0.0, "top_p": 1.0}
_GREEDY_PROMPTS = 8


def timed(action, *arguments):
    start = clock()
    result = action(*arguments)
    return clock() - start, result


def warm_up(contestant, job):
    """On the longest request with its words reversed, which leaves nothing that a timed request could reuse."""
    if "options" in job:
        context, options = max(job["options"], key=lambda request: len(request[0]))
        contestant.logprobs([(_reversed(context), options)])
    else:
        contestant.answers([_reversed(max(job["prompts"], key=len))], job["sampling"] | {"max_tokens": 2})


def work(contestant, job):
    if "options" in job:
        return contestant.logprobs(job["options"])
    return contestant.answers(job["prompts"], job["sampling"])


def to_compare(contestant, job, results):
    if "options" in job:
        return results
    return contestant.answers(list(dict.fromkeys(job["prompts"]))[:_GREEDY_PROMPTS], _GREEDY)


def _reversed(text):
    return " ".join(text.split(" ")[::-1])
