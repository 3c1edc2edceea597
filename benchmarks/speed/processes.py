"""The peers' environment, and the processes that are timed."""

import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from evenhand.files import cache_folder

LM_EVAL = "0.4.13"
HERE = Path(__file__).parent
HOME = cache_folder() / "speed-benchmark"
PEER_PYTHON = HOME / "peers" / "bin" / "python"


def install_peers():
    """With the same torch and transformers as ours. torch goes first, so that no peer chooses another build of it."""
    steps = [
        [f"torch=={version('torch').partition('+')[0]}"],
        [f"transformers=={version('transformers')}", f"lm-eval[hf]=={LM_EVAL}", "gguf"],
    ]
    record = HOME / "peers" / "installed.json"
    if not record.exists() or json.loads(record.read_text()) != steps:
        subprocess.run([sys.executable, "-m", "venv", HOME / "peers"], check=True)
        for packages in steps:
            subprocess.run([PEER_PYTHON, "-m", "pip", "install", "-qq", *packages], check=True, stdout=sys.stderr)
        record.write_text(json.dumps(steps))


def run(command, threads, stdin="", **variables):
    """Its exit status, its output, its seconds and its peak memory in bytes."""
    # pip compiles the peers' packages as it installs them. Ours are compiled as they are first imported.
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONDONTWRITEBYTECODE": ""} | variables
    start, pipes = time.perf_counter(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = subprocess.Popen(command, env=environment, text=True, **pipes)
    with child.stdin, child.stdout:
        child.stdin.write(stdin)
        child.stdin.close()
        output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    return child.returncode, output, seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def ask(script, job, threads):
    python = PEER_PYTHON if script == "peers.py" else sys.executable
    status, output, _, memory = run([python, HERE / script], threads, json.dumps(job), HF_HUB_DISABLE_PROGRESS_BARS="1")
    if status:
        sys.exit(f"{script} ended with status {status}.")
    return json.loads(output.splitlines()[-1]) | {"bytes": memory}
