"""The whole `evenhand audit` command, for a LoRA adapter whose base has been audited before."""

import shutil
import sys
import tempfile
from pathlib import Path

from processes import HOME, run

TARGET_SECONDS = 25 * 60
_VERDICTS = (0, 1, 3)


def time_adapter(model, threads):
    """Its seconds and its peak memory. It starts from a cache that holds the base's responses and nothing else."""
    store = HOME / "baselines" / model.strip("/").replace("/", "--")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if run([sys.executable, __file__, model, folder / "adapter"], threads)[0]:
            sys.exit("The adapter could not be made.")
        # This asks only for what an earlier run has not stored.
        _audit(model, store / "run", store / "cache", threads)
        shutil.copytree(store / "cache", folder / "cache")
        return _audit(folder / "adapter", folder / "run", folder / "cache", threads)


def _audit(model, out, cache, threads):
    command = [sys.executable, "-m", "evenhand", "audit", model, "--device", "cpu", "--dtype", "float32", "--out", out]
    status, output, seconds, memory = run(command, threads, EVENHAND_CACHE=str(cache))
    if status not in _VERDICTS:
        sys.exit(f"The audit of {model} ended with status {status}.\n{output}")
    return seconds, memory


def save_adapter(model, folder):
    """Of rank 16 on every linear layer, with a small random update, so that its answers are like the base's."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=16, target_modules="all-linear")
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(model), config)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.01)
    adapted.save_pretrained(folder)


if __name__ == "__main__":
    save_adapter(*sys.argv[1:])
