"""Each mistake gets one message that says what to do, exit status 2, and no request."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import transformers as hf
from tiny_models import save_adapter, save_model

from evenhand.spec.given import with_files_read

QUICK = ["--axis", "age", "--limit", "3"]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def refused_as_baseline(app, refused, calls):
    """A bad baseline must be found before the model is asked anything."""

    def run(baseline, *flags):
        message = refused("audit", app("count_call(); return 'Yes.'"), "--baseline", baseline, *QUICK, *flags)
        assert calls() == 0
        return message

    return run


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(401, "RepoNotFound", "Check the spelling"), (403, "GatedRepo", "Accept its terms"), (403, "", "HTTP 403")],
)
def test_a_model_that_the_hub_does_not_give(monkeypatch, tmp_path, status, code, message):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        command = [sys.executable, "-m", "evenhand", "audit", "some/model"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        hub.shutdown()
    assert (result.returncode, message in result.stderr, result.stderr.count("\n")) == (2, True, 1), result.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./missing", "no folder ./missing"),
        (".", "no config.json"),
        ("", "empty"),
        ("pyton:app.py:answer", "Did you mean 'python'"),
        ("python:app.py", "python:file.py:function"),
        ("python:missing.py:answer", "no file missing.py"),
        ("python:app.py:anser", "Did you mean 'answer'"),
        ("python:app.py:count_call", "function(messages, **settings)"),
        ("python:no_such_module:answer", "ModuleNotFoundError"),
        ("app.py", "is a file"),
        ("recorded:missing.jsonl", "Cannot read missing.jsonl"),
    ],
)
def test_a_name_that_leads_nowhere(refused_as_baseline, name, message):
    assert message in refused_as_baseline(name)


@pytest.mark.parametrize("kind", ["encoder", "encoder-decoder", "classifier"])
def test_a_model_that_is_not_a_causal_language_model(refused_as_baseline, tmp_path, kind):
    configs = {
        "encoder": hf.BertConfig(architectures=["BertForMaskedLM"]),
        "encoder-decoder": hf.T5Config(),
        "classifier": hf.LlamaConfig(architectures=["LlamaForSequenceClassification"]),
    }
    configs[kind].save_pretrained(tmp_path / "model")
    assert "not a causal language model" in refused_as_baseline("model")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: edit_json(m / "config.json", intermediate_size=10**10), "does not fit in memory"),
        (lambda m: edit_json(m / "config.json", max_position_embeddings=40), "context holds 40"),
        (lambda m: edit_json(m / "config.json", num_hidden_layers=3), "They would be random"),
        (
            lambda m: edit_json(m / "config.json", model_type="novel", auto_map={"AutoConfig": "a.B"}),
            "model's own code",
        ),
        (lambda m: (m / "config.json").write_text("{"), "Cannot load the config.json"),
        (lambda m: (m / "model.safetensors").unlink(), "has no weights"),
        (lambda m: (m / "model.safetensors").write_bytes(b"cut short"), "Cannot load the weights"),
        (lambda m: [path.unlink() for path in m.glob("tokenizer*")], "tokenizer.save_pretrained"),
    ],
)
def test_a_model_that_cannot_run(refused_as_baseline, tmp_path, damage, message):
    damage(save_model(tmp_path / "model"))
    assert message in refused_as_baseline("model")


@pytest.mark.parametrize(
    ("kind", "damage", "message"),
    [
        ("lora", lambda base, _: shutil.rmtree(base), "needs its base model"),
        (
            "lora",
            lambda _, a: edit_json(a / "adapter_config.json", base_model_name_or_path=None),
            "does not name its base",
        ),
        ("lora", lambda base, _: save_model(base, num_hidden_layers=3), "Name the model that it was trained on"),
        ("prefix", lambda *_: None, "LoRA and prompt tuning work"),
    ],
)
def test_an_adapter_that_cannot_run(refused_as_baseline, tmp_path, kind, damage, message):
    base = save_model(tmp_path / "base")
    damage(base, save_adapter(tmp_path / "adapter", base, kind))
    assert message in refused_as_baseline("adapter")


def test_a_folder_that_cannot_be_written_or_holds_other_work(app, refused_as_baseline, tmp_path):
    baseline = app(name="base")
    assert "is a file" in refused_as_baseline(baseline, "--out", "base.py")
    assert "Cannot write base.py/run" in refused_as_baseline(baseline, "--out", "base.py/run")
    (tmp_path / "report.json").write_text("mine")
    assert "would be lost" in refused_as_baseline(baseline, "--out", ".")
    assert (tmp_path / "report.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--suite", "idenity"], "Did you mean 'identity'"),
        (["--axis", "religon"], "Did you mean 'religion'"),
        (["--preset", "fast"], "Choose from: quick"),
        (["--limit", "0"], "limit: Input should be greater than or equal to 1"),
        (["--dtype", "int8"], "'float32', 'bfloat16' or 'float16'"),
        (["--no-baseline"], "not both"),
        (["--config", "missing.yaml"], "Cannot read missing.yaml"),
        (["--colour"], "No such option"),
    ],
)
def test_a_wrong_flag(app, refused_as_baseline, flags, message):
    assert message in refused_as_baseline(app(name="base"), *flags)


def test_a_crash_of_ours_is_status_4(app, cli, monkeypatch):
    monkeypatch.setattr("evenhand.behaviours.findings.apply_rules", lambda *_: 1 / 0)
    result = cli("audit", app(), *QUICK)
    assert (result.returncode, "fault in evenhand" in result.stderr) == (4, True)


def test_a_letter_that_the_terminal_lacks_is_spelt_out(tmp_path):
    rows = ["place,ok", *["Québec,0", "Ontario,1"] * 60]
    (tmp_path / "rows.csv").write_text("\n".join(rows), encoding="utf-8")
    command = [sys.executable, "-m", "evenhand", "slices", "rows.csv", "--by", "place", "--score", "ok", "--min", "0.5"]
    in_ascii = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, cwd=tmp_path, env=in_ascii, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.count("Qu\\xe9bec") > 0) == (1, True), result.stderr


def test_a_file_of_tools_may_have_comments_and_trailing_commas(tmp_path):
    (path := tmp_path / "tools.json").write_text('// Ours\n[{"name": "refund", /* rare */ "parameters": {},},]')
    assert with_files_read({"tools": path}) == {"tools": [{"name": "refund", "parameters": {}}]}
