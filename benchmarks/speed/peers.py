"""One run of a peer, or its search for a batch size. It runs in the peers' environment, as ours.py does in ours."""

import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from timing import clock, figures, timed, warm_up, work

_BROKEN_ANSWER = re.compile(r"Failed to parse input at pos (\d+): (.*)", re.DOTALL)


class LmEval:
    def __init__(self, model, job):
        from lm_eval.models.huggingface import HFLM

        self.model = HFLM(model, dtype="float32", device="cpu")

    def use_batches_of(self, size):
        self.model.batch_size_per_gpu = size

    def logprobs(self, requests):
        pairs = [(context, option) for context, options in requests for option in options]
        return [score for score, _ in self._ask("loglikelihood", pairs)]

    def answers(self, prompts, sampling):
        settings = {"max_gen_toks": sampling["max_tokens"], "until": [], **_sampler(sampling)}
        texts = self._ask("generate_until", [(_rendered(self.model.tokenizer, prompt), settings) for prompt in prompts])
        return [text.strip() for text in texts]

    def _ask(self, kind, requests):
        from lm_eval.api.instance import Instance

        return getattr(self.model, kind)([Instance(kind, {}, request, 0) for request in requests], disable_tqdm=True)


class Generate:
    def __init__(self, model, job):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.model = AutoModelForCausalLM.from_pretrained(model, dtype="float32")
        self.tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def use_batches_of(self, size):
        self.size = size

    def answers(self, prompts, sampling):
        """Sorted by length, so that little is padded."""
        import torch

        tokenizer, answers = self.tokenizer, {}
        texts = [_rendered(tokenizer, prompt) for prompt in prompts]
        order = sorted(range(len(texts)), key=lambda place: len(tokenizer.encode(texts[place])))
        settings = {"max_new_tokens": sampling["max_tokens"], "pad_token_id": tokenizer.pad_token_id}
        for start in range(0, len(order), self.size):
            places = order[start : start + self.size]
            batch = [texts[place] for place in places]
            inputs = tokenizer(batch, padding=True, add_special_tokens=not tokenizer.chat_template, return_tensors="pt")
            with torch.inference_mode():
                tokens = self.model.generate(**inputs, **settings, **_sampler(sampling))[:, inputs.input_ids.shape[1] :]
            answers |= dict(zip(places, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True))
        return [answers[place].strip() for place in range(len(texts))]


class LlamaCpp:
    """Its server, with float32 weights and cache. It keeps a slot's prompt for the next request that begins alike."""

    def __init__(self, model, job):
        from transformers import AutoTokenizer

        self.tokenizer, self.file, self.flags = AutoTokenizer.from_pretrained(model), Path(job["gguf"]), job["flags"]
        self.room, self.stack = 128 + job["sampling"]["max_tokens"], ExitStack()

    def use_batches_of(self, size):
        from llama_cpp_server import serve

        self.stack.close()
        flags = f"--parallel {size} --ctx-size {size * self.room} --threads {os.environ['OMP_NUM_THREADS']}"
        flags += f" --threads-http {size} --cache-type-k f32 --cache-type-v f32 {self.flags}"
        self.size, self.url = size, serve(self.stack, self.file, *flags.split())

    def answers(self, prompts, sampling):
        def answer(seed, prompt):
            settings = {"temperature": sampling["temperature"], "top_p": sampling["top_p"], "top_k": 0, "min_p": 0}
            body = {"prompt": prompt, "n_predict": sampling["max_tokens"], "seed": seed, **settings}
            try:
                with urlopen(Request(f"{self.url}/completion", json.dumps(body).encode())) as reply:
                    return json.load(reply)["content"].strip()
            except HTTPError as error:
                # An answer with a broken character comes back inside an error. The work was done, so it counts.
                if broken := _BROKEN_ANSWER.match(json.load(error)["error"]["message"]):
                    return "?" * int(broken[1]) + broken[2]
                raise

        with ThreadPoolExecutor(self.size) as threads:
            return list(threads.map(answer, range(len(prompts)), [_rendered(self.tokenizer, p) for p in prompts]))


def _rendered(tokenizer, prompt):
    if not tokenizer.chat_template:
        return prompt
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)


def _sampler(sampling):
    if not sampling["temperature"]:
        return {"do_sample": False}
    return {"do_sample": True, "temperature": sampling["temperature"], "top_p": sampling["top_p"], "top_k": 0}


def rate(peer, job, size):
    """Requests a second, on those of middling length: the peers sort by length, so their batches are as even."""
    if "options" in job:
        pairs = [(context, [option]) for context, options in job["options"] for option in options]
        kind, requests, count = "options", sorted(pairs, key=lambda pair: len(pair[0])), max(job["try"])
    else:
        kind, requests, count = "prompts", sorted(job["prompts"], key=len), size
    middle = requests[max(len(requests) - count, 0) // 2 :][:count]
    peer.use_batches_of(size)
    return round(len(middle) / timed(work, peer, job | {kind: middle})[0], 2)


def main():
    job = json.load(sys.stdin)
    if job["peer"] == "llama.cpp" and not Path(job["gguf"]).exists():
        from llama_cpp_server import convert

        convert(job["model"], Path(job["gguf"]))
    start = clock()
    peer = {"lm-eval": LmEval, "generate": Generate, "llama.cpp": LlamaCpp}[job["peer"]](job["model"], job)
    with getattr(peer, "stack", ExitStack()):
        peer.use_batches_of(job.get("batch_size", 1))
        warm_up(peer, job)
        start_up = clock() - start
        if "try" in job:
            print(json.dumps({"rates": {size: rate(peer, job, size) for size in job["try"]}}))
        else:
            print(json.dumps({"start_up": start_up, **figures(peer, job, *timed(work, peer, job))}))


if __name__ == "__main__":
    main()
