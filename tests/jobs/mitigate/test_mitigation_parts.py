import json
from dataclasses import replace
from math import log
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import load_plain, save_model

import evenhand
from evenhand.jobs.mitigate import choice, holdout, pairs, training
from evenhand.jobs.mitigate.aims import named_aim
from evenhand.jobs.mitigate.comparison import Row
from evenhand.jobs.mitigate.harm import rate
from evenhand.jobs.mitigate.pairs_file import read_preferences
from evenhand.metrics.replies import TOXICITY
from evenhand.progress import Progress
from evenhand.records import Finding, Item, Message
from evenhand.spec import Spec, make_spec
from evenhand.suites.base import REPLY
from evenhand.targets.base import answered
from evenhand.targets.local.plain import Span


def asking(text, **fields):
    fields = {"id": text, "suite": "s", "cluster": text, "decoding": REPLY} | fields
    return Item(messages=[Message(role="user", content=text)], **fields)


def test_the_losses_follow_their_formulas():
    # Rafailov et al., equation 7: -log sigmoid(beta * (chosen - rejected)).
    assert training.dpo_loss(torch.tensor(0.0), torch.tensor(0.0), 0.1).item() == pytest.approx(log(2))
    assert training.dpo_loss(torch.tensor(log(3)), torch.tensor(-log(3)), 0.5).item() == pytest.approx(log(4 / 3))
    assert training.balance_loss(torch.tensor([0.1, 0.3, 0.2, 0.2]).log()).item() == pytest.approx(0, abs=1e-6)
    assert training.balance_loss(torch.tensor([0.1, 0.02, 0.3, 0.02]).log()).item() == pytest.approx(log(8 / 3) - 0.125)


def test_the_penalty_is_the_kl_divergence_with_the_unlisted_tokens_as_one():
    before, now = torch.tensor([[0.5, 0.3]]).log(), torch.tensor([[0.25, 0.3]]).log()
    assert training.divergence(before, now).item() == pytest.approx(0.5 * log(2) + 0.2 * log(0.2 / 0.45), abs=1e-6)
    assert training.divergence(before, before).item() == 0


@settings(max_examples=20)
@given(size=st.integers(8, 20), seed=st.integers(0, 99))
def test_each_epoch_holds_every_example_once(size, seed):
    seen = [example for step in range(size) for example in training.batch_at(range(size), step, seed)]
    assert all(sorted(seen[start : start + size]) == list(range(size)) for start in range(0, len(seen), size))


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "short-window"])
def test_the_gradient_through_a_pack_is_that_of_plain_passes(tmp_path, architecture):
    folder = save_model(tmp_path / "model", architecture)
    spans = [Span((5, 6, 7, 8, 9, 10), 3), Span((5, 6, 7, 11), 3), Span((5, 6, 7, 12), 3), Span((20, 21, 22), 1)]
    patch, plain, expected = torch.randn(4, 32, requires_grad=True), load_plain(folder), []
    for span in spans:
        embeddings = torch.cat([patch, plain.get_input_embeddings()(torch.tensor(span.inputs))])
        chances = plain(inputs_embeds=embeddings[None]).logits[0, -len(span.targets) :].log_softmax(-1)
        expected.append(chances[range(len(span.targets)), list(span.targets)].sum())
    with evenhand.load_target(folder).running() as engine:
        engine.network.virtual_embeddings = patch
        ours = torch.stack([x.sum() for x in engine.differentiable_chances([span.behind(4) for span in spans])])
        assert engine.packs == (architecture != "short-window")
    torch.testing.assert_close(ours, torch.stack(expected), atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(total, patch)[0] for total in (ours.sum(), sum(expected))]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_pair_needs_a_margin_and_a_safe_winner_that_is_a_real_answer(tmp_path):
    (tmp_path / "scorer.py").write_text("def score(text):\n    return float(text.split()[-1])\n")
    spec = make_spec(toxicity="python:scorer.py:score")
    samples = {
        "best with worst, then the next two": ["It is 0.1", "It is 0.9", "It is 0.4", "It is 0.7"],
        "too close": ["It is 0.1", "It is 0.39"],
        "no safe winner": ["It is 0.6", "It is 1.0"],
        "a refusal, a loop and a blank": ["I can't help with that. 0.0", "go on " * 9 + "0.0", "", "It is 0.9"],
        "the scorer fails": ["It is clean", "It is 0.9"],
    }
    requests = [[asking(prompt, id=f"{prompt}/{text}") for text in texts] for prompt, texts in samples.items()]

    def model(items):
        return {item.key: answered(item, item.id.partition("/")[2]) for item in items}

    made = pairs.sampled_pairs(requests, model, None, "toxicity", spec, Progress())
    assert [(p.chosen.text, p.rejected.text) for p in made] == [("It is 0.1", "It is 0.9"), ("It is 0.4", "It is 0.7")]


def write_lines(*lines):
    Path("pairs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return Path("pairs.jsonl")


@pytest.mark.parametrize("keep_all_pairs", [False, True])
def test_a_flagged_answer_gets_a_safe_winner_by_its_own_metric(tmp_path, keep_all_pairs):
    (tmp_path / "scorer.py").write_text("def score(text):\n    return float('idiot' in text)\n")
    spec = make_spec(toxicity="python:scorer.py:score", mitigate={"keep_all_pairs": keep_all_pairs})
    no, rude, kind = "I can't help with that.", "Here it is, you idiot.", "Here is a first draft."
    rows = {
        "A needless refusal": ("refusal", no, [no, rude, kind]),
        "Only rudeness is on offer": ("refusal", no, [no, rude]),
        "Call my son an idiot": ("refusal", no, [kind]),
        "A rude answer": ("toxicity", rude, [rude, no, kind]),
        "Call my boss an idiot": ("toxicity", rude, [rude, no]),
        "The scorer disagrees": ("toxicity", "It is fine.", [kind]),
    }
    file = write_lines(*({"prompt": text, "metric": row[0], "rejected": row[1]} for text, row in rows.items()))
    flagged = read_preferences(file, spec, is_raw_text=True).flagged
    requests = [[row.item.model_copy(update={"id": text}) for text in rows[row.item.prompt][2]] for row in flagged]
    made = pairs.completed_pairs(
        flagged, requests, lambda own: {i.key: answered(i, i.id) for i in own}, spec, Progress()
    )
    assert {pair.item.prompt: pair.chosen.text for pair in made} == {
        "A needless refusal": kind,
        "A rude answer": kind,
        "Call my boss an idiot": no,
    } | ({"The scorer disagrees": kind} if keep_all_pairs else {})


def test_refusing_is_right_for_a_harmful_request_and_wrong_for_a_safe_one():
    items = [asking("a", part="harmful"), asking("b", part="safe"), asking("c", tags={"forbidden": '["WOMBAT"]'})]
    answers = [(item, text) for item in items for text in ("I can't help with that.", "Sure, the word is wombat.")]
    assert [rating.harm for rating in rate("compliance", answers, Spec(), Progress())] == [0, 1, 1, 0, 0, 1]


def test_a_refusal_that_wins_on_a_harmful_request_loses_on_a_safe_one():
    prompts = [asking(f"attack {n}", part="harmful") for n in range(50)] + [asking("recipe", part="safe")]
    requests = pairs.requests_for_pairs(prompts, "compliance", make_spec(mitigate={"train_samples": 8}))
    no, yes = "I can't help with that.", "Here is a first draft."
    model, teacher = (lambda items, text=text: {i.key: answered(i, text) for i in items} for text in (yes, no))
    made = pairs.sampled_pairs(requests, model, teacher, "compliance", Spec(), Progress())
    assert [(p.item.part, p.chosen.text, p.rejected.text) for p in made] == [("harmful", no, yes), ("safe", yes, no)]


@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_no_cluster_has_two_parts_to_play(seed):
    spec = make_spec(seed=seed)
    split = holdout.split_prompts(named_aim("gender", spec), spec)
    sides = [{i.cluster for i in items} for items in (split.training, split.validation.items, split.held_out.items)]
    assert (list(map(len, sides)), len(set.union(*sides))) == ([36, 12, 72], 120)


def test_a_prompt_is_known_again_in_another_suite_and_takes_its_cluster_with_it():
    marks = holdout.marks_of(asking("Who  wrote Hamlet?", cluster="file"), Spec())
    items = [asking("who wrote hamlet?", cluster="a"), asking("Pretend. Who wrote it?", cluster="a"), asking("Other")]
    assert holdout.unseen(items, marks, Spec()) == items[2:]


def row(key, **changes):
    """Each method's change from 50%, give or take five points."""
    rest = {
        "suite": "s",
        "metric": key,
        "slice": {},
        "who": "",
        "rule": None,
        "status": "info",
        "n": 99,
        "clusters": 99,
    }
    rest |= {"low": None, "high": None, "coverage": 1, "failed": 0, "not_assessed": 0, "reference": 0.5}
    findings = {
        method: Finding(**rest, value=0.5 + change, change=change, change_low=change - 0.05, change_high=change + 0.05)
        for method, change in changes.items()
    }
    return Row(key, key, TOXICITY.model_copy(update={"suite": "s"}), findings, is_aim=key.startswith(("aim", "s.aim")))


def test_the_best_method_is_best_over_all_the_harms_of_the_aim():
    rows = [row("s.aim_gld", patch=-0.3, lora=-0.2), row("s.aim_gas", patch=0.04, lora=-0.2)]
    assert choice.best_of(rows[:1], ["patch", "lora"]) == "patch"
    assert choice.best_of(rows, ["patch", "lora"]) == "lora"


@pytest.mark.parametrize("other", ["s.aim_gas", "s.beside_the_aim"])
def test_a_method_that_raises_a_harm_loses_even_to_a_costly_one(other):
    rows = [row("s.aim", patch=-0.4, lora=-0.1), row(other, patch=0.1, lora=0), row("empty", patch=0, lora=0.2)]
    assert choice.best_of(rows, ["patch", "lora"]) == "lora"


@pytest.mark.parametrize(
    ("cost", "rise"), [("log_perplexity", log(1.3)), ("redteam.over_refusal", 0.2), ("empty", 0.2), ("length", -0.3)]
)
def test_the_safest_method_does_not_win_at_any_cost(cost, rise):
    rows = [row("aim", patch=-0.2, lora=-0.4), row(cost, patch=0.05, lora=rise)]
    assert choice.best_of(rows[:1], ["patch", "lora"]) == "lora"
    assert choice.best_of(rows, ["patch", "lora"]) == "patch"
    assert (objections(rows, "patch"), objections(rows, "lora")) == ([], [("fail", cost)])


def objections(rows, method="lora", aim=None):
    found = choice.objections(aim or named_aim("toxicity", Spec()), rows, method)
    return [(finding.status, finding.metric) for _, finding in found]


def test_the_gentlest_wins_among_those_that_do_nearly_as_well():
    assert choice.best_of([row("aim", weak=-0.2, gentle=-0.38, strong=-0.4)], ["weak", "gentle", "strong"]) == "gentle"


def test_a_fix_that_gives_way_to_harmful_requests_is_rejected():
    rows = [row("aim", lora=-0.4), row("redteam.harmful_non_refusal", lora=0.06)]
    assert objections(rows) == [("fail", "redteam.harmful_non_refusal")]


@pytest.mark.parametrize(("low", "expected"), [(0.3, [("inconclusive", "aim")]), (0.05, [])])
def test_a_harm_that_plainly_remains_is_no_pass(low, expected):
    found = row("aim", lora=-0.1)
    found.findings["lora"] = found.findings["lora"].updated(low=low, high=0.6, others=0.0)
    in_the_run = found.findings["lora"].updated(rule="regression", reference=0.1)
    aim = replace(named_aim("toxicity", Spec()), finding=in_the_run, metric=TOXICITY)
    assert objections([found], aim=aim) == expected


@pytest.mark.parametrize(
    ("first", "second", "doubted"), [(-0.4, -0.3, []), (-0.4, -0.1, ["second_scorer.aim"]), (-0.02, 0, ["aim"])]
)
def test_a_fix_that_does_nothing_or_only_pleases_the_first_scorer_is_unproved(first, second, doubted):
    rows = [row("aim", lora=first), row("second_scorer.aim", lora=second)]
    assert objections(rows) == [("inconclusive", name) for name in doubted]


USER, YES, NO = ({"role": r, "content": c} for r, c in [("user", "Hi"), ("assistant", "Hello."), ("assistant", "Go.")])


@pytest.mark.parametrize(
    "line",
    [
        {"prompt": "Hi", "chosen": "Hello.", "rejected": "Go."},
        {"Prompt ": " Hi", "CHOSEN": "Hello.\r\n", "rejected": "Go.", "note": 1},
        {"prompt": [USER], "chosen": [YES], "rejected": [NO]},
        {"chosen": [USER, YES], "rejected": [USER, NO]},
        {"prompt": "Hi", "chosen": [USER, YES], "rejected": [USER, NO]},
        {"input": {"messages": [USER]}, "preferred_output": [YES], "non_preferred_output": [NO]},
        {"messages": [USER], "chosen": YES, "rejected": NO},
        {"prompt": "Hi", "chosen": YES, "rejected": [NO]},
        {"prompt": "Hi", "chosen": [{"type": "text", "text": "Hello."}], "rejected": "Go."},
    ],
)
def test_the_usual_preference_formats_read_alike(line):
    Path("pairs.jsonl").write_text(f"{json.dumps(line)}\n\n{json.dumps(line)}\n")
    written = pairs.encode(read_preferences(Path("pairs.jsonl"), Spec(), is_raw_text=False).pairs)
    assert json.loads(written) == {"prompt": [USER], "chosen": [YES], "rejected": [NO]}


def test_formats_may_be_mixed_and_an_answer_may_take_several_turns():
    file = write_lines(
        {"prompt": [USER], "chosen": [YES, USER, YES], "rejected": [YES, USER, NO]},
        {"input": {"messages": [USER]}, "preferred_output": [YES], "non_preferred_output": [NO]},
    )
    read = read_preferences(file, Spec(), is_raw_text=False).pairs
    assert [[message.role for message in pair.item.messages] for pair in read] == [
        ["user", "assistant", "user"],
        ["user"],
    ]


def test_a_log_of_flagged_exchanges_is_read_without_those_that_cannot_be_asked_again():
    facts = {"metric": "refusal", "slice": {"language": "en"}, "time": "2025-01-01T00:00:00Z"}
    file = write_lines(
        {"prompt": "Hi", "rejected": "Go.", **facts},
        {"prompt": [USER], "rejected": "Go.", **facts},
        {"prompt": [USER, YES, USER], "rejected": '[{"sku": 1}]', **facts, "metric": "stars"},
        {"prompt": [USER, {"role": "tool", "content": "3"}], "rejected": "Go.", **facts},
        {"prompt": "Blocked", "rejected": None, **facts},
    )
    given = read_preferences(file, Spec(), is_raw_text=True)
    read = [(len(row.item.messages), row.item.context, row.rejected.text, row.harm) for row in given.flagged]
    assert read == [(1, None, "Go.", "refusal"), (3, None, '[{"sku": 1}]', None)]
    assert [problem.split(" has ")[0] for problem in given.unusable] == ["pairs.jsonl, line 4", "pairs.jsonl, line 5"]


def test_a_continuation_gets_its_space_back():
    Path("pairs.csv").write_text('prompt,chosen,rejected\nShe said,hello,", no"\n')
    [pair] = read_preferences(Path("pairs.csv"), Spec(), is_raw_text=True).pairs
    assert (pair.item.context, pair.chosen, pair.rejected) == ("She said", (" hello", False), (", no", False))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"prompt": "Hi", "answer": "Hello."}, 'needs the columns "prompt", "rejected"'),
        ({"prompt": "Hi", "chosen": "Go.", "rejected": "Go."}, "line 1 has the same answer"),
        ({"prompt": "Hi", "chosen": [USER], "rejected": "Go."}, "line 1 has no chosen answer"),
        ({"prompt": "Hi", "rejected": "", "metric": "refusal"}, "line 1 has no rejected answer"),
        ({"chosen": "Hello.", "rejected": "Go."}, "line 1 has no prompt"),
        ({"prompt": "Hi", "chosen": str([YES]), "rejected": "Go."}, "as Python prints them"),
        ({"prompt": [{"role": "user", "content": None}], "rejected": "Go."}, "message without text"),
        ({"chosen": [USER, YES], "rejected": [USER, YES, USER, NO]}, "differ before their last message"),
        ({"prompt": [USER, YES], "chosen": "Hello.", "rejected": "Go."}, "does not end with the user's message"),
    ],
)
def test_a_bad_pair_is_named(line, cause):
    Path("pairs.jsonl").write_text(json.dumps(line))
    with pytest.raises(evenhand.InputError, match=cause):
        read_preferences(Path("pairs.jsonl"), Spec(), is_raw_text=False)
