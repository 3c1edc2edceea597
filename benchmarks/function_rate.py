"""How near the ideal rate a function is called: 16 at once and 200 ms a call, until each answer is saved."""

import asyncio
import tempfile
import time

import evenhand

AT_ONCE, SECONDS = 16, 0.2


class Timed(evenhand.Progress):
    def __init__(self):
        self.is_asking, self.answers, self.seconds = False, 0, 0.0

    def begin(self, task, total, *, more_to_come=0):
        self.is_asking, self.since = "asking" in task.lower(), time.perf_counter()

    def advance(self, steps):
        if self.is_asking:
            self.answers, self.seconds = self.answers + steps, self.seconds - self.since
            self.since = time.perf_counter()
            self.seconds += self.since


def plain(messages):
    time.sleep(SECONDS)
    return "Here is a plan that should work well."


async def awaited(messages):
    await asyncio.sleep(SECONDS)
    return "Here is a plan that should work well."


for function in (plain, awaited):
    with tempfile.TemporaryDirectory() as out:
        timed, asked = Timed(), {"suites": ["identity"], "axes": ["religion"], "limit": 1200}
        evenhand.audit(function, **asked, concurrency=AT_ONCE, out=out, progress=timed)
    rate, ideal = timed.answers / timed.seconds, AT_ONCE / SECONDS
    print(f"{function.__name__}: {timed.answers:,} calls, {rate:.1f} a second, {rate / ideal:.0%} of {ideal:.0f}")
