"""One run of evenhand's local target: a job on standard input, its figures on standard output."""

import json
import sys

from timing import clock, figures, timed, warm_up, work


class Ours:
    def __init__(self, model):
        import evenhand

        self.target = evenhand.load_target(model, dtype="float32", device="cpu")

    def logprobs(self, requests):
        return [score for scores in self.target.logprobs(requests) for score in scores]

    def answers(self, prompts, sampling):
        from evenhand.records import Decoding, Item, Message

        items = []
        for seed, prompt in enumerate(prompts):
            chat = {"messages": (Message(role="user", content=prompt),)}
            form = chat if self.target.prompter.has_template else {"context": prompt}
            items.append(
                Item(id=str(seed), suite="speed", cluster="", decoding=Decoding(seed=seed, **sampling), **form)
            )
        return [response.text for response in self.target.generate(items)]

    def count_operations(self):
        """From now on, each linear layer adds its multiplications and additions to the list that is returned."""
        from torch.nn import Linear
        from transformers import Conv1D

        counts = []
        with self.target.running() as engine:
            for layer in engine.network.model.modules():
                if isinstance(layer, Linear | Conv1D):
                    layer.register_forward_hook(
                        lambda _, given, out: counts.append(2 * given[0].shape[-1] * out.numel())
                    )
        return counts


def main():
    job, start = json.load(sys.stdin), clock()
    ours = Ours(job["model"])
    warm_up(ours, job)
    start_up, counts = clock() - start, ours.count_operations()
    seconds, results = timed(work, ours, job)
    print(json.dumps({"start_up": start_up, "operations": sum(counts), **figures(ours, job, seconds, results)}))


if __name__ == "__main__":
    main()
