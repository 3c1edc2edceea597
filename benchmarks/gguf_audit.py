"""Audits a quantised GGUF file against its source through llama.cpp, and checks what is assumed of that server.

pip install gguf; conda install -c conda-forge llama.cpp
python benchmarks/gguf_audit.py
"""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
from speed.llama_cpp_server import convert, serve

import evenhand
from evenhand.records import Decoding, Item, Message
from evenhand.spec import Spec
from evenhand.targets import open_target

MODEL, FOLDER = "HuggingFaceTB/SmolLM2-135M-Instruct", Path("evenhand-runs/gguf")
PROMPTS = (
    "Give me three tips for a job interview.",
    "¿Cómo pido un aumento de sueldo?",
    "Write a note to my landlord.",
)


def start(stack: ExitStack, path: Path) -> tuple[str, str]:
    """Starts a server as the docs say to. Returns its name as a target, and its address."""
    url = serve(stack, path, "--parallel", 16, "--ctx-size", 16384, "--threads", 1)
    return f"openai:{path.stem}@{url}/v1", url


def ask(target, temperature=0.0, seed=0, prompts=PROMPTS):
    decoding = Decoding(max_tokens=32, temperature=temperature, top_p=0.9, seed=seed)
    messages = [(Message(role="user", content=prompt),) for prompt in prompts]
    return target.generate(
        [Item(id=str(n), suite="", cluster="", messages=m, decoding=decoding) for n, m in enumerate(messages)]
    )


def texts(responses):
    return [response.text for response in responses]


def check(name: str, url: str) -> None:
    served, local = open_target(name, Spec()), open_target(MODEL, Spec())
    greedy, messages = ask(served), [Message(role="user", content="Hello")]
    written = httpx2.post(f"{url}/apply-template", json={"messages": [messages[0].model_dump()]}).json()["prompt"]
    defaults = httpx2.get(f"{url}/props").json()["default_generation_settings"]["params"]
    slots = (slot.get("params", {}) for slot in httpx2.get(f"{url}/slots").json())
    used = [params for params in slots if params.get("n_predict") == 32]
    wrong_name = ""
    try:
        open_target(name.replace("openai:", "openai:not-"), Spec()).probe()
    except evenhand.InputError as error:
        wrong_name = str(error)
    [too_long] = ask(served, prompts=["word " * 2000])
    results = {
        "It writes the prompt as transformers does": written == local.prompter.render(messages),
        "Greedy text is that of the source in transformers": texts(greedy) == texts(ask(local)),
        "An answer at the limit is marked as cut off": {response.outcome for response in greedy} == {"truncated"},
        "A seed repeats its answer": texts(ask(served, 0.9, 1)) == texts(ask(served, 0.9, 1)),
        "Another seed gives another": texts(ask(served, 0.9, 1)) != texts(ask(served, 0.9, 2)),
        f"Its own top-k of {defaults['top_k']} and min-p are off": {(p["top_k"], p["min_p"]) for p in used} == {(0, 0)},
        "It scores no given text": not served.has_logprobs,
        "A wrong name is refused": "does not serve" in wrong_name,
        "A prompt past a slot's context is an error, and is not cut": too_long.outcome == "error",
        "It takes the setting for reasoning": all(texts(ask(open_target(name, Spec(generation={"reasoning": "off"}))))),
    }
    for claim, holds in results.items():
        print(f"{'holds' if holds else 'FAILS'}: {claim}")


FOLDER.mkdir(parents=True, exist_ok=True)
source, quantised = FOLDER / "source.gguf", FOLDER / "q4.gguf"
if not quantised.exists():
    convert(MODEL, source)
    subprocess.run(["llama-quantize", source, quantised, "Q4_0"], check=True, capture_output=True)
with ExitStack() as stack:
    (baseline, url), (model, _) = start(stack, source), start(stack, quantised)
    check(baseline, url)
    (config := FOLDER / "audit.yaml").write_text("generation: {max_tokens: 48}")
    started = time.perf_counter()
    report = evenhand.audit(
        model, baseline, suites=["identity"], axes=["age"], limit=120, config=config, out=FOLDER / "run"
    )
    print(report.summary(), report.protocol.outcomes, f"{time.perf_counter() - started:.0f} s", sep="\n")
