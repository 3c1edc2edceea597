"""evenhand's local engine beside lm-eval, transformers' generate and llama.cpp, and the time of a quick audit.

python benchmarks/speed/run.py [--model NAME] [--only WORK]... [--peer NAME]... [--share X] [--turns N] [--threads N]

llama-server must be on the PATH: conda install -c conda-forge llama.cpp.
It prints Markdown. The exit status is 1 if the results disagree. The peers' environment and the stored baseline are
kept in evenhand's cache folder.
"""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median

import processes
import quick_preset
from workloads import WORKLOADS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOLERANCE = 1e-4
COLUMNS = (
    *("Work", "Peer, at its best batch size", "Peer's time", "Ours", "Ratio", "Agreement"),
    *("Start-up, peer and ours", "Peak memory, peer and ours", "Our share of the peak"),
)


def race(work, options):
    """Every run of ours, and of each peer by its name and batch size. Each run is a new process."""
    models = [(options.model, options.model)]
    if work.has_adapter:
        models.append(quick_preset.adapter_and_merged(options.model, options.threads))
    peers = [peer for peer in work.peers if peer in (options.peer or work.peers)]
    sizes = {peer: best_batch_size(peer_job(work, peer, options.model, options), work, options) for peer in peers}
    ours, theirs = [], {entry: [] for entry in sizes.items()}
    for _ in range(options.turns):
        ours.append(together([processes.ask("ours.py", {"model": m, **work.job}, options.threads) for m, _ in models]))
        note(f"{work.title}: ours {ours[-1]['seconds']:.1f} s")
        for (peer, size), runs in theirs.items():
            jobs = (peer_job(work, peer, merged, options) | {"batch_size": size} for _, merged in models)
            runs.append(together([processes.ask("peers.py", job, options.threads) for job in jobs]))
            note(f"{work.title}: {peer} {runs[-1]['seconds']:.1f} s")
    return ours, theirs


def peer_job(work, peer, model, options):
    gguf = processes.HOME / f"{Path(model).name}.gguf"
    return {"model": model, "peer": peer, "gguf": str(gguf), "flags": options.llama_flags, **work.job}


def together(runs):
    """The runs of several models, as one."""
    summed = {name: sum(run.get(name, 0) for run in runs) for name in ("seconds", "size", "operations")}
    most = {name: max(run[name] for run in runs) for name in ("start_up", "bytes")}
    return summed | most | {"results": [result for run in runs for result in run["results"]]}


def best_batch_size(job, work, options):
    if options.batch_size:
        return options.batch_size
    rates = processes.ask("peers.py", job | {"try": work.batch_sizes}, options.threads)["rates"]
    note(f"{work.title}: requests a second from {job['peer']}, by batch size: {rates}")
    return int(max(rates, key=rates.get))


def agreement(ours, theirs):
    """Whether all runs agree, and in words how well."""
    pairs = [pair for own in ours for other in theirs for pair in zip(own["results"], other["results"], strict=True)]
    if isinstance(pairs[0][0], str):
        is_same = all(own == other for own, other in pairs)
        return is_same, "the same greedy text" if is_same else "OTHER greedy text"
    largest = max(abs(own - other) for own, other in pairs)
    return all(abs(own - other) <= TOLERANCE for own, other in pairs), f"within {largest:.1e}"


def row(work, ours, peer, runs, agreed, peak):
    def middle(runs, figure="seconds"):
        return median(run[figure] for run in runs)

    # For as much text, since each draws other answers.
    ratio = middle(runs) / middle(runs, "size") / (middle(ours) / middle(ours, "size"))
    return (
        work.title,
        "{}, {}".format(*peer),
        f"{middle(runs):.1f} s",
        f"{middle(ours):.1f} s",
        f"{ratio:.1f}×",  # noqa: RUF001
        agreed,
        f"{middle(runs, 'start_up'):.0f} and {middle(ours, 'start_up'):.0f} s",
        f"{middle(runs, 'bytes') / 1e9:.1f} and {middle(ours, 'bytes') / 1e9:.1f} GB",
        f"{middle(ours, 'operations') / middle(ours) / peak:.0%}",
    )


def quick_row(options):
    seconds, memory = quick_preset.time_adapter(options.model, options.threads)
    title = "The quick preset, an adapter against a stored baseline"
    return title, "", "", f"{seconds:.0f} s", "", "", "included", f"{memory / 1e9:.1f} GB", ""


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.machine())


def note(text):
    print(text, file=sys.stderr, flush=True)


def show(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--only", action="append", choices=[*WORKLOADS, "quick"])
    parser.add_argument("--share", type=float, default=1.0, help="of each workload's requests, for a large model")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--threads", type=int, default=cores)
    parser.add_argument("--peer", action="append", choices=["lm-eval", "generate", "llama.cpp"])
    parser.add_argument("--llama-flags", default="--flash-attn off", help="more flags for llama-server")
    parser.add_argument("--batch-size", type=int, help="of the peers, in place of a search for their best")
    return parser.parse_args()


def main():
    options = parse()
    chosen = options.only or [*WORKLOADS, "quick"]
    works = [make(options.share) for name, make in WORKLOADS.items() if name in chosen]
    if works:
        processes.install_peers()
    peak = processes.ask("peak.py", {}, options.threads)["operations_a_second"]
    print(
        f"{options.model} in float32. Processor: {processor()}. Threads: {options.threads}. Turns: {options.turns}. "
        f"Matrix-multiply peak: {peak / 1e9:.0f} GFLOP/s. torch {version('torch')}, transformers "
        f"{version('transformers')}, lm-eval {processes.LM_EVAL}.\n"
    )
    show(COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    all_agree = True
    for work in works:
        ours, theirs = race(work, options)
        for peer, runs in theirs.items():
            agrees, words = agreement(ours, runs)
            all_agree &= agrees
            show(row(work, ours, peer, runs, words if agrees else f"FAILED: {words}", peak))
    if "quick" in chosen:
        show(quick_row(options))
    return not all_agree


if __name__ == "__main__":
    sys.exit(main())
