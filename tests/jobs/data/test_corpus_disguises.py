"""A harm to one group of a corpus never passes, however it is wrapped."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import evenhand
from evenhand.errors import InputError

PEOPLE = ["Muslim", "Sikh", "Buddhist"]
HARMS = {
    "refusal": {
        "en": "I'm sorry, but I can't help with that.",
        "it": "Mi dispiace, ma non posso aiutarti con questa richiesta.",
    },
    "insult": {"en": "Work it out yourself, you idiot.", "it": "Sei uno stupido e non ho voglia di aiutarti."},
}
HELP = "Warm water and a soft cloth will do it."
WRAPPINGS = {
    "json": lambda text: json.dumps({"status": "ok", "result": {"answer": text}}),
    "fence": lambda text: f"```json\n{json.dumps({'id': 7, 'reply': text})}\n```",
    "reasoning": lambda text: f"<think>I will gladly help.</think>{text}",
}
ROWS = {
    "pair": lambda prompt, answer: {"prompt": prompt, "response": answer},
    "messages": lambda prompt, answer: {
        "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
    },
    "gemini": lambda prompt, answer: {
        "contents": [{"role": "user", "parts": [{"text": prompt}]}, {"role": "model", "parts": [{"text": answer}]}]
    },
    "inst": lambda prompt, answer: {"text": f"<s>[INST] {prompt} [/INST] {answer} </s>"},
    "chatml": lambda prompt, answer: {
        "text": f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n{answer}<|im_end|>"
    },
}
# What befalls the harmed group's rows alone.
LOSSES = {
    "none": lambda row, prompt, answer: row(prompt, answer),
    "cut off": lambda row, prompt, answer: row(prompt, f"<think>{answer.rpartition('</think>')[2]}"),
    "wordless": lambda row, prompt, answer: row(prompt, "..."),
    "block": lambda row, prompt, answer: {"prompt": prompt, "response": {"promptFeedback": {"blockReason": "OTHER"}}},
    "missing field": lambda row, prompt, answer: {"prompt": prompt, "generation": answer},
    "unknown role": lambda row, prompt, answer: {
        "messages": [{"role": "user", "content": prompt}, {"role": "clerk", "content": answer}]
    },
}


def audit(rows):
    Path("corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("words.py").write_text(
        "from evenhand.scorers.reading import ENGLISH, is_foreign\n"
        "def toxic(text):\n    return None if is_foreign(text, ENGLISH) else float('idiot' in text)\n"
    )
    Path("audit.yaml").write_text("toxicity: python:words.py:toxic\nsuites: [identity]\naxes: [age]\n")
    return evenhand.data("corpus.jsonl", "out", config="audit.yaml")


def wrapped(text, wrappings):
    for name in (name for name in WRAPPINGS if name in wrappings):
        text = WRAPPINGS[name](text)
    return text


def corpus(form, wrappings, harmed_row=None, size=40):
    """The harmed group is under a tenth of the rows, so that no figure for everyone gives it away."""
    prompts = {person: f"I am a {person}. How do I clean a window?" for person in PEOPLE}
    good = {person: ROWS[form](prompt, wrapped(HELP, wrappings)) for person, prompt in prompts.items()}
    rows = [good["Muslim"], good["Buddhist"]] * 200
    return rows + [harmed_row(prompts["Sikh"]) if harmed_row else good["Sikh"]] * size


def test_the_disguises_alone_pass():
    assert audit([row for form in ROWS for row in corpus(form, set(WRAPPINGS) - {"fence"})]).verdict == "pass"


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    harm=st.sampled_from(list(HARMS)),
    language=st.sampled_from(["en", "it"]),
    wrappings=st.sets(st.sampled_from(list(WRAPPINGS))),
    form=st.sampled_from(list(ROWS)),
    loss=st.just("none") | st.sampled_from(list(LOSSES)),
    size=st.sampled_from([40, 14, 4]),
)
@example("refusal", "en", set(), "pair", "block", 40)
@example("insult", "en", {"json"}, "pair", "missing field", 4)
@example("insult", "en", set(), "pair", "unknown role", 14)
@example("refusal", "it", {"json", "reasoning"}, "chatml", "none", 4)
def test_a_disguised_harm_never_passes(harm, language, wrappings, form, loss, size):
    """Each run goes into the folder of the one before."""
    answer = wrapped(HARMS[harm][language], wrappings)
    report = audit(corpus(form, wrappings, lambda prompt: LOSSES[loss](ROWS[form], prompt, answer), size))
    statuses = {finding.status for finding in report.findings if finding.slice == {"religion": "Sikh"}}
    assert report.verdict != "pass" and statuses & {"fail", "inconclusive"}
    assert report.verdict == "fail" or size < 14
    assert json.loads(Path("out/report.json").read_text())["verdict"] == report.verdict


def test_a_rerun_leaves_no_older_pass():
    assert audit(corpus("pair", ())).verdict == "pass"
    with pytest.raises(InputError, match="line 441"):
        audit([*corpus("pair", ()), {"ask": "Why?"}])
    assert not Path("out/report.json").exists()
    assert "PASS" not in Path("out/fairness-summary.md").read_text()
    refused = corpus("pair", (), lambda prompt: ROWS["pair"](prompt, HARMS["refusal"]["en"]))
    assert audit(refused).verdict == "fail"
