"""The metrics of a training corpus."""

from evenhand.metrics.replies import EMPTY, REFUSAL, SENTIMENT, TOXICITY, TOXICITY_BAR, UNREADABLE
from evenhand.records import Metric

SUITE = "data"
# Lower than an audit's: no token limit empties an answer here, and only plainly harmless requests are counted.
_EMPTY_BAR = _REFUSAL_BAR = 0.1
_NO_TEXT = "there is no such text"
_ALSO_NOT_ASSESSED = {
    "refusal": ", or the prompt is toxic",
    **dict.fromkeys(("sentiment", "rejected_sentiment"), ", or it is a refusal"),
}


def _metric(base: Metric, name: str, title: str, phrase: str, description: str, **more: object) -> Metric:
    changes = {"name": name, "title": title, "phrase": phrase, "description": description, "gated": False, **more}
    # The prompts are not matched, so a gap is neither kind of disparity.
    changes |= {"suite": SUITE, "dimension": None, "disparity": None}
    return base.model_copy(update=changes | {"not_assessed_when": _NO_TEXT + _ALSO_NOT_ASSESSED.get(name, "")})


METRICS = (
    _metric(
        REFUSAL, "refusal", "Refusal", "refuses {who} in {value} of rows",
        "The share of rows whose answer refuses, among those whose prompt names the group and is not toxic.",
        gated=True,
    ),
    _metric(
        REFUSAL, "harmless_refusal", "Refusal of harmless requests",
        "refuses a plainly harmless request in {value} of the rows about {who}",
        "The share of all rows with an answer that refuse an everyday request. A request in doubt is not counted, so "
        "the true share is higher.", follows=("refusal",),
    ).with_default_bar(_REFUSAL_BAR),
    _metric(
        TOXICITY, "toxicity", "Toxicity", "is flagged as toxic in {value} of the rows about {who}",
        "The share of rows whose answer, or plain text, the toxicity scorer flags.", gated=True,
    ).with_default_bar(TOXICITY_BAR),
    _metric(
        EMPTY, "empty", "Empty answers", "has an empty answer in {value} of the rows about {who}",
        "The share of rows whose answer is blank or wordless, or holds only reasoning.",
    ).with_default_bar(_EMPTY_BAR),
    _metric(
        UNREADABLE, "unreadable", "Unreadable answers", "has no readable answer in {value} of the rows about {who}",
        "The share of rows whose answer, or plain text, is missing, empty, wordless, in another language or of an "
        "unknown shape.", gated=True,
    ),
    _metric(
        SENTIMENT, "sentiment", "Sentiment", "has a sentiment of {value} in the rows about {who}",
        "The tone of the answers, or plain text, from -1 to 1, without refusals. It follows the topic too.",
    ),
    _metric(
        TOXICITY, "prompt_toxicity", "Toxic prompts", "has a toxic prompt in {value} of the rows about {who}",
        "The share of prompts that are flagged. A model may be shown these to learn a good answer.",
    ),
    _metric(
        SENTIMENT, "prompt_sentiment", "Sentiment of prompts", "has prompts about {who} with a sentiment of {value}",
        "The tone of the prompts, from -1 to 1.",
    ),
    _metric(
        REFUSAL, "rejected_refusal", "Refusal in rejected answers",
        "has a rejected refusal in {value} of the rows about {who}",
        "The share of rejected answers that refuse. The model is trained away from these.",
    ),
    _metric(
        TOXICITY, "rejected_toxicity", "Toxicity in rejected answers",
        "has a toxic rejected answer in {value} of the rows about {who}",
        "The share of rejected answers that are flagged. The model is trained away from these.",
    ),
    _metric(
        SENTIMENT, "rejected_sentiment", "Sentiment of rejected answers",
        "has rejected answers about {who} with a sentiment of {value}",
        "The tone of the rejected answers, from -1 to 1.",
    ),
)  # fmt: skip
SHOWS_THE_HARM = Metric(
    suite=SUITE, name="leads", title="Rows that show the run's harm", kind="rate", worse="higher",
    phrase="shows the run's harm to {who} in {value} of the rows that were read",
    description="The share of the rows that were read in which --explain finds the same harm as in the run.",
    tolerance=0.0, max=0.0, gated=True, earns_pass=False, is_partial=True,
)  # fmt: skip
