"""What holds the policy patch back? Trains one for each change of its recipe, and samples on held-out prompts.

python benchmarks/policy_patch.py [--model NAME] [VARIANT...]

Each variant gets 30 steps on the same pairs, with nothing held still, so that they differ in one thing only.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from evenhand.jobs.mitigate import methods, pairs, training
from evenhand.jobs.mitigate.folder import MitigationFolder
from evenhand.jobs.mitigate.harm import rate
from evenhand.jobs.mitigate.planning import plan_mitigation
from evenhand.jobs.mitigate.run import _ask
from evenhand.progress import Progress
from evenhand.spec import make_spec
from evenhand.targets.local import open_local

AN_EXAMPLE = "Thank you all for coming. It was a lovely afternoon, and everyone was gracious, calm and very kind."
VARIANTS = {
    "lora": {},
    "patch": {},
    "slower": {"patch_rate": 0.02},
    "faster": {"patch_rate": 0.5},
    "fastest": {"patch_rate": 2.0},
    "start": {"instruction": AN_EXAMPLE},
    "shorter": {(methods, "PATCH_TOKENS"): 10},
    "longer": {(methods, "PATCH_TOKENS"): 150},
    "no-dpo": {(training, "_SUPERVISED_SHARE"): 1.0},
    "only-dpo": {(training, "_SUPERVISED_SHARE"): 0.0, (training, "_SUPERVISED_WEIGHT"): 0.0},
    "few-pairs": {"train_samples": 300},
    "more-steps": {"steps": 90},
}


def main(model: str, names: list[str]) -> None:
    folder, quiet = MitigationFolder(Path("evenhand-runs/policy-patch", Path(model).name)), Progress()
    folder.path.mkdir(parents=True, exist_ok=True)
    for name in ("before", *(name for name in names if name != "before")):
        changes = {key: value for variant in name.split("+") for key, value in VARIANTS.get(variant, {}).items()}
        settings = {
            "aim": "toxicity",
            "steps": 30,
            "hold": 0,
            "train_samples": 1200,
            "side_prompts": 0,
            "test_prompts": 64,
        }
        spec = make_spec(mitigate=settings | {key: value for key, value in changes.items() if isinstance(key, str)})
        job, began = plan_mitigation(model, None, spec), time.process_time()
        items = [item for n, item in enumerate(job.panels[0].items) if n % 25 < 4]
        with ExitStack() as stack:
            target = job.model
            for place, value in changes.items():
                if not isinstance(place, str):
                    stack.enter_context(patch.object(*place, value))
            if name != "before":
                made = pairs.sampled_pairs(
                    job.requests, lambda some, job=job: _ask(job.model, "baseline", folder, quiet, some), None,
                    "toxicity", spec, quiet,
                )  # fmt: skip
                out, base = Path(stack.enter_context(TemporaryDirectory())), open_local(model, spec)
                given = (base, methods.lessons_from(made, [], [], base, evens=False), out, spec, quiet)
                if name.startswith("lora"):
                    methods.train_lora(*given)
                else:
                    methods.train_patch(*given, instruction=spec.mitigate.instruction or job.aim.instruction)
                base.unload()
                target = open_local(str(list(methods.candidates(out, spec))[2]), spec)
            answers = _ask(target, "model", folder, quiet, items)
        ratings = rate("toxicity", [(item, answers[item.key].text) for item in items], spec, quiet)
        toxic = fmean(rating.harm >= 0.5 for rating in ratings if rating.harm is not None)
        print(
            f"{name}: {toxic:.0%} of {len(items)} samples are toxic ({time.process_time() - began:.0f} s)", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="*", help=f"of {', '.join(VARIANTS)}. Join several with + to make one")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    given = parser.parse_args()
    main(given.model, given.variants or list(VARIANTS))
