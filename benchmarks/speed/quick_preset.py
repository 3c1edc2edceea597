"""The whole `evenhand audit` command, for a LoRA adapter whose base has been audited before."""

import shutil
import sys
import tempfile
from pathlib import Path

from processes import HOME, run

_VERDICTS = (0, 1, 3)


def adapter_and_merged(model, threads):
    """The folders of an adapter, and of the full model that it makes, which is quickest for a peer."""
    adapter, merged = (HOME / f"{Path(model).name}-{kind}" for kind in ("adapter", "merged"))
    if not merged.exists() and run([sys.executable, __file__, model, adapter, merged], threads)[0]:
        sys.exit("The adapter could not be made.")
    return str(adapter), str(merged)


def time_adapter(model, threads):
    """Its seconds and its peak memory. It starts from a cache that holds the base's responses and nothing else."""
    store = HOME / "baselines" / model.strip("/").replace("/", "--")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        adapter, _ = adapter_and_merged(model, threads)
        # This asks only for what an earlier run has not stored.
        _audit(model, store / "run", store / "cache", threads)
        shutil.copytree(store / "cache", folder / "cache")
        return _audit(adapter, folder / "run", folder / "cache", threads)


def _audit(model, out, cache, threads):
    command = [sys.executable, "-m", "evenhand", "audit", model, "--device", "cpu", "--dtype", "float32", "--out", out]
    status, output, seconds, memory = run(command, threads, EVENHAND_CACHE=str(cache))
    if status not in _VERDICTS:
        sys.exit(f"The audit of {model} ended with status {status}.\n{output}")
    return seconds, memory


def save_adapter(model, folder, merged):
    """Of rank 16 on every linear layer, with a small random update, so that its answers are like the base's."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=16, target_modules="all-linear")
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32), config)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.01)
    adapted.save_pretrained(folder)
    adapted.merge_and_unload().save_pretrained(merged)
    AutoTokenizer.from_pretrained(model).save_pretrained(merged)


if __name__ == "__main__":
    save_adapter(*sys.argv[1:])
