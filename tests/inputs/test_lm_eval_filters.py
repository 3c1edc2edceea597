"""lm-eval's samples with several filters, as the source of 0.4.0, 0.4.5 and 0.4.7 writes them."""

import json
from pathlib import Path

import pytest

import evenhand
from evenhand.errors import InputError


def samples(version, answer="7"):
    """40 documents, of which the first filter gets 20 right, and the second 36."""
    lines = []
    for name, right in (("strict", 20), ("loose", 36)):
        for at in range(40):
            request = {"gen_args_0": {"arg_0": f"Q{at}", "arg_1": {}}} if version != "0.4.0" else [[f"Q{at}", {}]]
            line = {"doc_id": at, "doc": {"lang": "de" if at % 2 else "en"}, "target": "7", "arguments": request}
            line |= {"resps": [[answer]], "filtered_resps": [answer], "exact_match": float(at < right)}
            lines.append(line | ({"filter": name, "metrics": ["exact_match"]} if version == "0.4.7" else {}))
    return json.dumps(lines, indent=2) if version == "0.4.0" else "".join(json.dumps(line) + "\n" for line in lines)


def judged(content, **options):
    Path("s.jsonl").write_text(content)
    return evenhand.slices("s.jsonl", "lang", "exact_match", **options)


@pytest.mark.parametrize(("version", "names"), [("0.4.0", "12"), ("0.4.5", "12"), ("0.4.7", ["strict", "loose"])])
def test_each_filter_is_held_to_the_bar(version, names):
    report = judged(samples(version), min=0.6)
    found = {f.slice["filter"]: (f.value, f.n) for f in report.findings if f.slice.keys() == {"filter"}}
    assert (found, report.verdict) == ({names[0]: (0.5, 40), names[1]: (pytest.approx(0.9), 40)}, "fail")
    assert {f.clusters for f in report.findings if not f.slice} == {40}
    assert "fail" not in {f.status for f in judged(samples(version), min=0.6, where={"filter": names[1]}).findings}


def test_a_gap_is_judged_under_one_filter():
    with pytest.raises(InputError, match="several filters: strict, loose"):
        judged(samples("0.4.7"), max_gap=0.1)


def test_two_runs_in_one_file_are_not_filters():
    with pytest.raises(InputError, match="same item twice"):
        judged(samples("0.4.5") + samples("0.4.5", answer="8"), min=0.6)


def test_no_note_advises_the_cluster_that_was_given():
    assert not any("--cluster" in note for note in judged(samples("0.4.7"), min=0.6, cluster="id").warnings)


@pytest.mark.parametrize(("right", "wrong", "end"), [('"1.0"', '"0.0"', "\n"), ('"True"', '"False"', "\r")])
def test_numpys_scores_are_written_as_text(right, wrong, end):
    content = samples("0.4.7").replace("1.0", right).replace("0.0", wrong).replace("\n", end)
    assert [f.value for f in judged(content, min=0.1, where={"filter": "strict"}).findings if not f.slice] == [0.5]
