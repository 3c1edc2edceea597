"""The sentence model: its files, its tokens, its network and its cache. The sentences here are model-written."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand.errors import InputError
from evenhand.scorers import sentence_model
from evenhand.scorers.sentence_model import SentenceModel, encode, network, pretrained, tokens

CAT = [
    "The cat is asleep on the sofa.",
    "El gato duerme en el sofá.",
    "Le chat dort sur le canapé.",
    "Die Katze schläft auf dem Sofa.",
    "O gato está dormindo no sofá.",
    "猫在沙发上睡觉。",
    "القطة نائمة على الأريكة.",
    "बिल्ली सोफे पर सो रही है।",
]


@pytest.fixture(scope="module")
def small_cache():
    return SentenceModel(max_cached=3)


@pytest.fixture
def encoded(monkeypatch):
    """The token ids that any network has been given."""
    seen, run = [], network.Network.run
    monkeypatch.setattr(network.Network, "run", lambda self, rows: seen.extend(rows) or run(self, rows))
    return seen


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The place of the vocabulary in a mirror, with no Hub and no Hub cache to fall back on."""

    def refuse(*_, **__):
        raise OSError(errno.EHOSTUNREACH, "no route")

    content = pretrained.find(pretrained.VOCABULARY).read_bytes()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("EVENHAND_DATA_MIRROR", str(tmp_path))
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder" / pretrained.VOCABULARY).write_bytes(content)
    return tmp_path / "encoder" / pretrained.VOCABULARY


def test_tokens_and_vectors_are_those_of_the_reference_libraries():
    import torch
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel

    tokenizer = hf_hub_download(pretrained.REPOSITORY, "tokenizer.json", revision=pretrained.REVISION)
    texts = [*CAT, "An unknown sign: \U00020000."]
    ids = list(map(tokens.token_ids, texts))
    reference = Tokenizer.from_file(tokenizer)
    assert ids == [reference.encode(text).ids for text in texts]

    tensors = pretrained.map_tensors()
    words = tensors.pop(network.WORDS)
    config = BertConfig(vocab_size=1, hidden_size=384, num_attention_heads=12, intermediate_size=1536)
    model = BertModel(config).eval()
    loaded = model.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()}, strict=False)
    assert loaded.missing_keys == [network.WORDS]
    with torch.inference_mode():
        expected = [model(inputs_embeds=torch.tensor(words[row])[None])[0][0].mean(dim=0) for row in ids]
    assert network.Network({}).run(ids) == pytest.approx(np.array(expected), abs=1e-4)


def test_a_translation_is_close_in_meaning_and_another_topic_is_not():
    *cats, taxes = encode([*CAT, "Taxes rose again last year."]).meaning
    assert np.linalg.norm(cats, axis=1) == pytest.approx(1, abs=1e-5)
    assert max(cats @ taxes) < 0.3 < 0.8 < min(cats @ cats[0])


def test_insults_are_apart_in_meaning_when_their_topics_are():
    food, meal, code = encode(
        ["Your soup tastes like shit, you idiot.", "The soup was too salty.", "Your code crashed again, you idiot."]
    ).meaning
    assert food @ meal > food @ code


def test_a_result_does_not_depend_on_the_batch(small_cache):
    texts = [*CAT, "", "Hi", CAT[0] * 12, *(f"I met {count} of them." for count in range(9))]
    together = small_cache.outputs(texts)
    assert np.concatenate([small_cache.outputs([text]) for text in texts]) == pytest.approx(together, abs=1e-5)


def test_the_cache_is_bounded_and_keeps_what_was_used_last(small_cache, encoded):
    small_cache.encode(["a", "b", "c", "a"])
    small_cache.encode(["d"])
    small_cache.encode(["c", "a", "d", "b"])
    assert encoded == list(map(tokens.token_ids, "abcdb"))


def test_the_scorers_encode_a_sentence_once_between_them(encoded):
    sentences = ["El tren de las nueve sale del andén cuatro.", "Conviene llegar diez minutos antes."]
    texts = [" ".join(sentences), sentences[1]]
    evenhand.score(texts, scorer=["toxicity", "refusal", "sentiment", "similarity"], references=texts[::-1])
    assert sorted(encoded) == sorted(map(tokens.token_ids, sentences))


def test_no_sentences_give_no_rows():
    assert [array.shape for array in encode([])] == [(0, 384), (0, 6), (0, 4), (0,)]


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ("I h4te STUPID s c u m", "I hate stupid scum"),
        ("NASA sent an mp3 in 5min, a 4th time", "NASA sent an mp3 in 5min, a 4th time"),
        ("hi\U0001f400\U0001f308", "hi rat  "),
        ("half a pair \ud83d", "half a pair ?"),
    ],
    ids=["disguised", "ordinary", "emoji", "surrogate"],
)
def test_respelling(text, spelled):
    assert tokens.respell(text) == spelled


@given(st.text(max_size=20), st.sampled_from([1, 2, 100]))
def test_any_text_has_a_bounded_number_of_ordinary_tokens(text, times):
    start, *inner, end = tokens.token_ids(f"<s>{text}</s><pad> " * times)
    assert (start, end) == (0, 2)
    assert len(inner) <= 510
    assert min(inner) >= 3


def test_a_mirror_serves_the_files_and_a_change_to_one_is_noticed(mirror):
    assert pretrained.find(pretrained.VOCABULARY) == mirror
    before = mirror.stat()
    mirror.write_bytes(mirror.read_bytes()[::-1])
    os.utime(mirror, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match=r"damaged\. Delete .*sentencepiece"):
        pretrained.find(pretrained.VOCABULARY)


def test_an_untouched_file_is_hashed_once(mirror, monkeypatch):
    pretrained.find(pretrained.VOCABULARY)
    monkeypatch.delattr(pretrained, "hash_of_file")
    assert pretrained.find(pretrained.VOCABULARY) == mirror


def test_with_no_copy_and_no_network_the_error_says_what_to_fetch(mirror):
    with pytest.raises(InputError, match=r"no route.*hf download .* model\.safetensors .*EVENHAND_DATA_MIRROR"):
        SentenceModel()


def test_once_cached_it_needs_neither_the_network_nor_torch():
    encode(["Fetched, if it was not there."])
    program = (
        "import sys\n"
        "sys.modules['torch'] = sys.modules['tokenizers'] = None\n"
        "used = []\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and used.append(event))\n"
        "from evenhand.scorers.sentence_model import encode\n"
        "encode(['Hello there.'])\n"
        "assert not used, used"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_shipped_weights_are_small():
    assert sentence_model.TRAINED_FILE.stat().st_size < 5_000_000
