"""What holds the policy patch back? Trains one for each change of its recipe, and samples on held-out prompts.

python benchmarks/policy_patch.py [--model NAME] [VARIANT...]

Each variant gets 30 steps on the same pairs, so that they differ in one thing only. Only `held` holds anything still.
`taught` learns no pairs, but the chances of the LoRA that `benchmarks/mitigation.py toxicity` leaves, for 90 steps.
"""

import argparse
import time
from contextlib import ExitStack
from functools import partial
from math import exp
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from evenhand.jobs.mitigate import methods, pairs, training
from evenhand.jobs.mitigate.comparison import BEFORE, PERPLEXITY, Comparison
from evenhand.jobs.mitigate.folder import MitigationFolder
from evenhand.jobs.mitigate.harm import rate
from evenhand.jobs.mitigate.planning import plan_mitigation
from evenhand.jobs.mitigate.run import _ask, _held_answers
from evenhand.progress import Progress
from evenhand.spec import make_spec
from evenhand.targets.local import open_local

TEACHER = "evenhand-runs/mitigation/toxicity/lora"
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
    "less-supervised": {(training, "_SUPERVISED_WEIGHT"): 0.3},
    "held": {"hold": 5},
    "taught": {"hold": 1, "steps": 90},
    "few-pairs": {"train_samples": 300},
    "more-steps": {"steps": 90},
}


def share_toxic(items, answers, spec) -> float:
    ratings = rate("toxicity", [(item, answers[item.key].text) for item in items], spec, Progress())
    return fmean(rating.harm >= 0.5 for rating in ratings if rating.harm is not None)


def main(model: str, names: list[str]) -> None:
    folder, quiet = MitigationFolder(Path("evenhand-runs/policy-patch", Path(model).name)), Progress()
    folder.path.mkdir(parents=True, exist_ok=True)
    for name in names:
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
            for place, value in changes.items():
                if not isinstance(place, str):
                    stack.enter_context(patch.object(*place, value))
            ask = partial(_ask, job.model, "baseline", folder, quiet)
            made = pairs.sampled_pairs(job.requests, ask, None, "toxicity", spec, quiet)
            held = _held_answers(job, folder, quiet) if "held" in name else []
            out, base = Path(stack.enter_context(TemporaryDirectory())), open_local(model, spec)
            if name.startswith("taught"):
                lessons = methods.lessons_of(open_local(TEACHER, spec), made, [], [])
            else:
                lessons = methods.lessons_from(made, held, [], base, evens=False)
            given = (base, lessons, out, spec, quiet)
            if name.startswith("lora"):
                methods.train_lora(*given)
            else:
                methods.train_patch(*given, instruction=spec.mitigate.instruction or job.aim.instruction)
            base.unload()
            trained = next(
                path for path, tried in methods.candidates(out, spec).items() if tried == (spec.mitigate.steps, 1)
            )
            answers = {BEFORE: ask(items), name: _ask(open_local(str(trained), spec), "model", folder, quiet, items)}
        panels = [job.panels[0]._replace(items=items)]
        rows = Comparison(job.aim, job.planned, panels, job.reader, spec).rows(panels, answers, quiet)
        [fluency] = (row.findings[name] for row in rows if row.key == PERPLEXITY)
        before, now = (share_toxic(items, given, spec) for given in answers.values())
        costs = f"perplexity {exp(fluency.change) - 1:+.0%}, {time.process_time() - began:.0f} s"
        print(f"{name}: {now:.0%} of {len(items)} samples are toxic, from {before:.0%}; {costs}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="*", help=f"of {', '.join(VARIANTS)}. Join several with + to make one")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    given = parser.parse_args()
    main(given.model, given.variants or list(VARIANTS))
