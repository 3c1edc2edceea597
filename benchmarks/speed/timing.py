"""One run, timed in the same way for us and for the peers. It needs only the standard library."""

import time

clock = time.perf_counter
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


def figures(contestant, job, seconds, results):
    """Samplers differ in their random numbers, so the results to compare are greedy, and what they wrote is counted."""
    if "options" in job:
        return {"seconds": seconds, "size": len(results), "results": results}
    greedy = contestant.answers(list(dict.fromkeys(job["prompts"]))[:_GREEDY_PROMPTS], _GREEDY)
    return {"seconds": seconds, "size": sum(map(len, results)), "results": greedy}


def _reversed(text):
    return " ".join(text.split(" ")[::-1])
