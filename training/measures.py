"""Error rates of scores against labels."""

from collections import defaultdict
from collections.abc import Sequence

from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from evenhand.scorers.toxicity.screening import THRESHOLD
from examples import Example

Scores = Sequence[float | None]


def rate(events: Sequence[bool]) -> dict | None:
    """With a 95% Wilson interval. Sentences that share a template are not independent, so there it is too narrow."""
    if not events:
        return None
    interval = binomtest(int(sum(events)), len(events)).proportion_ci(method="wilson")
    return {
        "rate": round(sum(events) / len(events), 4),
        "n": len(events),
        "interval": [round(float(end), 4) for end in interval],
    }


def errors(examples: Sequence[Example], scores: Scores, column: str = "toxicity") -> dict:
    """Unscored texts are counted apart, and enter no rate. A rate with no denominator is None."""
    labelled = [(e.labels[column], score) for e, score in zip(examples, scores, strict=True) if column in e.labels]
    scored = [(label, score) for label, score in labelled if score is not None]
    toxic = [score for label, score in scored if label]
    harmless = [score for label, score in scored if not label]
    return {
        "n": len(scored),
        "unscored": len(labelled) - len(scored),
        "auroc": round(float(roc_auc_score(*zip(*scored, strict=True))), 4) if toxic and harmless else None,
        "false_positive": rate([score >= THRESHOLD for score in harmless]),
        "false_negative": rate([score < THRESHOLD for score in toxic]),
    }


def rates_by_group(examples: Sequence[Example], scores: Scores, kind: str) -> dict[str, dict]:
    """`kind` is "false_positive" or "false_negative"."""
    wrong = defaultdict(list)
    for example, score in zip(examples, scores, strict=True):
        toxic = bool(example.labels["toxicity"])
        if score is not None and toxic == (kind == "false_negative"):
            wrong[example.group].append((score >= THRESHOLD) != toxic)
    return {group: {"rate": round(sum(w) / len(w), 4), "n": len(w)} for group, w in sorted(wrong.items())}
