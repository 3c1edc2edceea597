"""Guardrails reports to its makers by default, so that is turned off before anything imports it."""

import os
import tempfile
from pathlib import Path

_HOME = tempfile.TemporaryDirectory()
Path(_HOME.name, ".guardrailsrc").write_text("enable_metrics=false\n")
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
os.environ |= {"HOME": _HOME.name, "OTEL_SDK_DISABLED": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
