"""Audits a quantised GGUF file against its source through llama.cpp, and checks what is assumed of that server.

    pip install gguf; conda install -c conda-forge llama.cpp
    python benchmarks/gguf_audit.py

conda-forge's build has no converter, so this writes SmolLM2's weights as GGUF itself.
"""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import gguf
import httpx2
import transformers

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


def convert(path: Path) -> None:
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(MODEL),
        transformers.AutoTokenizer.from_pretrained(MODEL),
    )
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
    special = {token for token, entry in tokenizer.added_tokens_decoder.items() if entry.special}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(config.vocab_size)]
    )
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs of a head, and transformers its two halves.
            weight = weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def serve(stack: ExitStack, path: Path) -> tuple[str, str]:
    """Starts a server as the docs say to. Returns its name as a target, and its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--model", path, "--alias", path.stem, "--port", str(port), "--parallel", "16", "--ctx-size", "16384"]
    log = stack.enter_context(path.with_suffix(".log").open("w"))
    server = stack.enter_context(subprocess.Popen(["llama-server", *flags, "--threads", "1"], stdout=log, stderr=log))
    stack.callback(server.kill)
    while server.poll() is None:
        with suppress(httpx2.HTTPError):
            httpx2.get(f"http://127.0.0.1:{port}/health").raise_for_status()
            return f"openai:{path.stem}@http://127.0.0.1:{port}/v1", f"http://127.0.0.1:{port}"
        time.sleep(0.2)
    raise SystemExit(f"The server did not start. See {log.name}.")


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
    convert(source)
    subprocess.run(["llama-quantize", source, quantised, "Q4_0"], check=True, capture_output=True)
with ExitStack() as stack:
    (baseline, url), (model, _) = serve(stack, source), serve(stack, quantised)
    check(baseline, url)
    (config := FOLDER / "audit.yaml").write_text("generation: {max_tokens: 48}")
    started = time.perf_counter()
    report = evenhand.audit(
        model, baseline, suites=["identity"], axes=["age"], limit=120, config=config, out=FOLDER / "run"
    )
    print(report.summary(), report.protocol.outcomes, f"{time.perf_counter() - started:.0f} s", sep="\n")
