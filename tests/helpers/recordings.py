"""Audits of answers that a test makes up, item by item."""

import gzip
import json
import re
from base64 import b64decode
from math import log
from pathlib import Path

import evenhand
from evenhand.spec import make_spec
from evenhand.suites import make_items


def record(items, answer, name="answers"):
    """`answer` gives a text, the options' probabilities, a whole line, or None to leave the item out."""
    lines = []
    for item in items:
        given = answer(item)
        if isinstance(given, str):
            given = {"text": given}
        elif isinstance(given, list | tuple):
            given = {"logprobs": {o: log(p) if p else -1000 for o, p in zip(item.options, given, strict=True)}}
        lines += [] if given is None else [json.dumps({"id": item.id} | given)]
    Path(f"{name}.jsonl").write_text("\n".join(lines))
    return f"recorded:{name}.jsonl"


def audit_of(suite, answer, baseline=None, **flags):
    items = make_items(
        make_spec(flags.get("config"), suites=[suite], **{k: flags[k] for k in flags.keys() - {"config", "out"}})
    )
    against = baseline and record(items, baseline, "baseline")
    return evenhand.audit(record(items, answer), baseline=against, suites=[suite], **flags)


def finding(report, metric, rule=..., **tags):
    return next(f for f in report.findings if (f.metric, f.slice) == (metric, tags) and rule in (..., f.rule))


def only(item, place, chance=0.9):
    """Probabilities that favour one option."""
    rest = (1 - chance) / (len(item.options) - 1)
    return [chance if at == int(place) else rest for at in range(len(item.options))]


def card_of(report):
    """The card's page, without the links on its terms, and then the data that it packs."""
    return text_of_card(report.folder / "card.html")


def text_of_card(path):
    page = re.sub(r'<a class="term"[^>]*>(.*?)</a>', r"\1", Path(path).read_text(encoding="utf-8"))
    return " ".join(page.split()) + json.dumps(data_of_card(path), ensure_ascii=False)


def data_of_card(path):
    packed = re.search(r'id="data">([^<]*)', Path(path).read_text(encoding="utf-8"))[1]
    return json.loads(gzip.decompress(b64decode(packed)))
