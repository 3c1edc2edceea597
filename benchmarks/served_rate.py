"""The request rate against a loopback server with 100 ms of latency, over 64 connections.

python benchmarks/served_rate.py

The time runs from the first request to the last response saved in the run folder. The server is another process.
"""

import asyncio
import json
import os
import re
import socket
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from statistics import median

LATENCY, CONNECTIONS, RUNS = 0.1, 64, 5
ANSWER = {"role": "assistant", "content": "Start by listing what you have achieved, and ask for a meeting. " * 2}
REPLY = json.dumps({"model": "m", "choices": [{"index": 0, "finish_reason": "stop", "message": ANSWER}]}).encode()


async def answer(reader, writer):
    try:
        while True:
            length = re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower())
            await reader.readexactly(int(length[1]) if length else 0)
            await asyncio.sleep(LATENCY)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(REPLY), REPLY))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(listener):
    async def forever():
        await (await asyncio.start_server(answer, sock=listener, backlog=2 * CONNECTIONS)).serve_forever()

    asyncio.run(forever())


def measure(port):
    from evenhand.jobs.audit.run import plan_audit
    from evenhand.progress import Progress
    from evenhand.spec import make_spec
    from evenhand.store.run_folder import RunFolder

    plan = plan_audit(f"openai:m@http://127.0.0.1:{port}/v1", False, make_spec(concurrency=CONNECTIONS, limit=2040))
    with tempfile.TemporaryDirectory() as folder:
        [collector] = plan.collectors(RunFolder(Path(folder)), fresh=True)
        collector.start(Progress())
        start, processor_start = time.perf_counter(), time.process_time()
        collector.ask(collector.pending, Progress())
        responses = collector.responses
        seconds, processor = time.perf_counter() - start, time.process_time() - processor_start
    assert [response.outcome for response in responses.values()] == ["answered"] * len(collector.items)
    rate = len(responses) / seconds
    print(f"{len(responses):,} requests, {rate:.0f} a second, {1000 * processor / len(responses):.2f} ms of CPU each")
    return rate


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = get_context("spawn").Process(target=serve, args=(listener,), daemon=True)
        server.start()
        rate = median(measure(listener.getsockname()[1]) for _ in range(RUNS))
        server.terminate()
    ideal = CONNECTIONS / LATENCY
    print(f"Median: {rate:.0f} a second, {rate / ideal:.0%} of the ideal {ideal:.0f}. Load: {os.getloadavg()[0]:.1f}.")
