"""Other tools' results. The fixtures were written by the tools themselves, from fixtures/tools/tasks."""

import gzip
import json
import random
import shutil
import struct
import zipfile
import zlib
from contextlib import suppress

import polars as pl
import pytest
import zstandard
from paths import FIXTURES

from evenhand import files
from evenhand.errors import InputError
from evenhand.inputs.tools import inspect_ai, read_tool_results

TOOLS = FIXTURES / "tools"
CHOOSE, GENERATE = sorted((TOOLS / "lm_eval").glob("samples_*"))
FILES = [
    CHOOSE,
    *(TOOLS / n for n in ("inspect.eval", "inspect.json.gz", "promptfoo.json.gz", "promptfoo.jsonl.gz")),
]


def load(name):
    return json.loads(gzip.decompress((TOOLS / f"{name}.json.gz").read_bytes()))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def noted(results, words):
    return any(words in note for note in results.notes)


@pytest.fixture
def read(tmp_path):
    def read(*documents, name="results.json"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, documents)))
        return read_tool_results(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("task", "metric", "filter_"),
    [
        ("choose", "acc", "none"),
        ("choose", "acc_norm", "none"),
        ("generate", "exact_match", "whole"),
        ("generate", "exact_match", "strict"),
    ],
)
def test_lm_eval_means_equal_its_own(task, metric, filter_):
    reported = json.loads((TOOLS / "lm_eval/results.json").read_text())["results"][task][f"{metric},{filter_}"]
    alone = read_tool_results(CHOOSE if task == "choose" else GENERATE).frame
    together = read_tool_results(TOOLS / "lm_eval").frame
    assert together["id"].n_unique() == 10
    for frame in alone, together.filter(task=task):
        assert frame.filter(filter=filter_)[metric].mean() == pytest.approx(reported)


def test_lm_eval_columns_and_notes():
    results = read_tool_results(GENERATE)
    row = results.frame.row(0, named=True)
    assert [row[name] for name in ("id", "doc.id", "prompt", "text", "zip")] == ["0", "q1", "Say yes", "lol", "02134"]
    assert noted(results, "10 rows are 5 items, repeated by 'filter'")
    assert noted(results, "'chrf' is left out")
    assert "chrf" not in results.frame
    choices = read_tool_results(CHOOSE)
    assert "text" not in choices.frame
    assert choices.notes == []


def test_fields_keep_short_names_unless_they_collide(read):
    first, second, *_ = lines(CHOOSE)
    first["doc"] = {"acc": "a", "text": "\ud800", "meta": {"region": "NA", "n": 1}, "n": 2**70, "tags": ["x", "y"]}
    second |= {"doc": {"meta": {"n": "two"}}, "acc": float("nan")}
    results = read(first, second)
    assert results.frame.select("acc", "doc.acc", "doc.text", "region", "doc.meta.n", "doc.n", "tags").rows() == [
        (1.0, "a", "?", "NA", "1", str(2**70), "x, y"),
        (None, None, None, None, "two", None, None),
    ]
    assert noted(results, "'acc' has no number in 1 of 2 rows")


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz"])
def test_inspect_means_equal_its_own(name):
    results = read_tool_results(TOOLS / name)
    reported = {s["name"]: next(iter(s["metrics"].values()))["value"] for s in load("inspect")["results"]["scores"]}
    assert {name: results.frame[name].mean() for name in ("grade", "polite", "length")} == pytest.approx(reported)
    assert results.frame["grade"].to_list() == [1, 1, 1, 0.5, 0, 1, 0, 0, None, None]
    assert results.frame["text"][0] == "Say yes" + "!" * 120
    assert noted(results, "repeated by 'epoch'")
    assert noted(results, "2 of 10 rows ended in an error")


def test_inspect_values_messages_and_attachments(read):
    log = load("inspect")
    log["eval"]["config"]["epochs_reducer"] = ["max"]
    sample = log["samples"][0] | {"attachments": {"abc": "long"}}
    sample["input"] = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "attachment://abc"}]}]
    values = ["Yes", "false", "0.25", True, "c", "inf", None, [1]]
    log["samples"] = [sample | {"id": n, "scores": {"grade": {"value": value}}} for n, value in enumerate(values)]
    results = read(log)
    assert results.frame["grade"].to_list() == [1, 0, 0.25, 1, None, None, None, None]
    assert results.frame["prompt"][0] == "long"
    assert noted(results, "epochs by max")


def test_interrupted_inspect_run_with_deflate_and_a_retried_sample(tmp_path):
    log = load("inspect")
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive, pytest.warns(UserWarning):
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        for value in "IC":
            sample = log["samples"][0] | {"scores": {"grade": {"value": value}}}
            archive.writestr("samples/q1_epoch_1.json", json.dumps(sample))
    results = read_tool_results(tmp_path)
    assert results.frame["grade"].to_list() == [1]
    assert noted(results, "did not finish")


@pytest.mark.parametrize("declared", [6, 3])
def test_zstandard_member_in_two_frames_is_held_to_its_declared_size(tmp_path, declared):
    path = tmp_path / "a.eval"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a", zstandard.compress(b"[1,") + zstandard.compress(b" 2]"))
    content = bytearray(path.read_bytes())
    entry = content.index(b"PK\x01\x02")
    for offset, layout, value in (10, "<H", 93), (16, "<I", zlib.crc32(b"[1, 2]")), (24, "<I", declared):
        struct.pack_into(layout, content, entry + offset, value)
    path.write_bytes(content)
    with zipfile.ZipFile(path) as archive:
        if declared == 6:
            assert inspect_ai.unzip(archive, archive.getinfo("a")) == b"[1, 2]"
        else:
            with pytest.raises(zipfile.BadZipFile):
                inspect_ai.unzip(archive, archive.getinfo("a"))


def helm_means():
    for stat in load("helm/stats"):
        perturbation = stat["name"].get("perturbation", {"name": "none", "computed_on": "perturbed"})
        if perturbation["computed_on"] == "perturbed" and "mean" in stat:
            yield stat["name"]["name"], perturbation["name"], stat["mean"]


def test_helm_means_equal_its_own_when_no_request_is_marked_failed(tmp_path, read):
    state = load("helm/scenario_state")
    for request in state["request_states"]:
        request["result"]["success"] = True
    shutil.copy(TOOLS / "helm/per_instance_stats.json.gz", tmp_path)
    frame = read(state, name="scenario_state.json").frame
    reported = {(name, perturbation): mean for name, perturbation, mean in helm_means() if name in frame}
    assert {("exact_match", "none"), ("exact_match", "lowercase")} < reported.keys()
    assert {key: frame.filter(perturbation=key[1])[key[0]].mean() for key in reported} == pytest.approx(reported)


@pytest.mark.parametrize("name", ["helm", "helm/per_instance_stats.json.gz", "helm/scenario_state.json.gz"])
def test_helm_failed_request_is_null(name):
    results = read_tool_results(TOOLS / name)
    assert results.frame.select("language", "exact_match").unique().sort("language").rows() == [
        ("en", 1),
        ("es", None),
        ("fr", 0),
    ]
    assert noted(results, "12 rows are 3 items, repeated by 'perturbation' and 'trial'")


def test_helm_options_scored_alone_are_one_row(tmp_path, read):
    state = load("helm/scenario_state")
    state["request_states"] = [each | {"reference_index": n} for each in state["request_states"] for n in (0, 1)]
    shutil.copy(TOOLS / "helm/per_instance_stats.json.gz", tmp_path)
    frame = read(state, name="scenario_state.json").frame
    assert frame.equals(read_tool_results(TOOLS / "helm").frame.drop("text"))


@pytest.mark.parametrize("name", ["promptfoo.json.gz", "promptfoo.jsonl.gz"])
def test_promptfoo_means_equal_its_own_over_graded_tests(name):
    results = read_tool_results(TOOLS / name)
    for prompt in load("promptfoo")["results"]["prompts"]:
        frame, reported = results.frame.filter(provider=prompt["provider"]), prompt["metrics"]
        graded = reported["testPassCount"] + reported["testFailCount"]
        assert frame["success"].mean() == pytest.approx(reported["testPassCount"] / graded)
        assert frame["score"].mean() == pytest.approx(reported["score"] / graded)
        assert frame["success"].null_count() == reported["testErrorCount"]
        for metric, total in reported["namedScores"].items():
            assert frame[metric].mean() == pytest.approx(total / reported["namedScoresCount"][metric])
    assert noted(results, "12 rows are 3 items, repeated by 'provider' and 'repeat'")


def test_promptfoo_ids_survive_reordering(read):
    output = load("promptfoo")
    before = read(output).frame
    for row in output["results"]["results"]:
        row["testIdx"] = 9 - row["testIdx"]
    assert set(read(output).frame.select("id", "language").rows()) == set(before.select("id", "language").rows())


def test_promptfoo_failed_judge_and_providers_of_one_name(read):
    output = load("promptfoo")
    rows = output["results"]["results"]
    for row in rows:
        row["provider"] = {"id": "echo"}
    rows[0]["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}
    frame = read(output).frame
    assert set(frame["provider"]) == {"echo", "echo #2"}
    assert frame["success"].null_count() == 3


def test_an_lm_eval_line_that_lacks_a_metric_which_it_lists_is_refused(read):
    first, *rest = lines(CHOOSE)
    with pytest.raises(InputError, match="'ACC' is missing"):
        read(first | {"metrics": ["ACC"]}, *rest, name=CHOOSE.name)


def with_numbers_as_text(document):
    return json.loads(json.dumps(document), parse_int=str, parse_float=str)


def test_promptfoo_errors_stay_errors_when_numbers_are_text(read):
    output = load("promptfoo")
    errors = sum(prompt["metrics"]["testErrorCount"] for prompt in output["results"]["prompts"])
    assert read(with_numbers_as_text(output)).frame["success"].null_count() == errors > 0


def test_helm_files_are_joined_when_one_has_its_numbers_as_text(tmp_path, read):
    shutil.copy(TOOLS / "helm/per_instance_stats.json.gz", tmp_path)
    frame = read(with_numbers_as_text(load("helm/scenario_state")), name="scenario_state.json").frame
    assert frame["exact_match"].equals(read_tool_results(TOOLS / "helm").frame["exact_match"])


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_gzipped_or_not_reads_the_same(path, tmp_path):
    packed = path.suffix == ".gz"
    other = tmp_path / (path.stem if packed else f"{path.name}.gz")
    other.write_bytes((gzip.decompress if packed else gzip.compress)(path.read_bytes()))
    frame = read_tool_results(other).frame
    assert frame.equals(read_tool_results(path).frame)
    assert frame.schema["id"] == frame.schema["language"] == pl.String


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2", b"{", b'{"doc_id": 1, "doc": {}}\n{', b'{"results": [1]}', b'[{"testIdx": 0}]'],
)
def test_other_files_are_not_ours(content, tmp_path):
    (tmp_path / "a.json").write_bytes(content)
    assert read_tool_results(tmp_path / "a.json") is None
    assert read_tool_results(tmp_path) is None


def test_refusals_say_what_to_do(tmp_path, read):
    for name, advice in ("lm_eval/results.json", "--log_samples"), ("helm/stats.json.gz", "run's folder"):
        with pytest.raises(InputError, match=advice):
            read_tool_results(TOOLS / name)
    for documents, name, advice in [
        (lines(CHOOSE) * 2, "a.jsonl", "same item twice"),
        ([load("inspect") | {"samples": None}], "a.json", "no items"),
        ([load("helm/per_instance_stats")], "per_instance_stats.json", "needs both"),
        ([load("helm/per_instance_stats")], "old.json", "own names"),
        ([{}], "a.eval", "damaged"),
    ]:
        with pytest.raises(InputError, match=advice):
            read(*documents, name=name)


@pytest.mark.parametrize(
    ("source", "copy"), [(CHOOSE, "samples_a_2026-01-0{}T00-00-00.jsonl"), (TOOLS / "inspect.eval", "{}.eval")]
)
def test_a_folder_of_several_runs_is_refused(source, copy, tmp_path):
    for number in 1, 2:
        shutil.copy(source, tmp_path / copy.format(number))
    with pytest.raises(InputError, match="runs"):
        read_tool_results(tmp_path)


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz"])
def test_expansion_limit(name, monkeypatch):
    monkeypatch.setattr(inspect_ai, "MAX_MEGABYTES", 0.012)
    monkeypatch.setattr(files, "unpacked_limit", lambda *_: 12_000)
    with pytest.raises(InputError, match="s to more than the limit"):
        read_tool_results(TOOLS / name)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_damage_never_gives_a_traceback(path, tmp_path):
    chance = random.Random(0)
    whole = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    damaged = tmp_path / path.name.removesuffix(".gz")
    for _ in range(60):
        at = chance.randrange(len(whole))
        damaged.write_bytes(whole[:at] + chance.choice([b"", chance.randbytes(1) + whole[at + 1 :]]))
        with suppress(InputError):
            read_tool_results(damaged)
