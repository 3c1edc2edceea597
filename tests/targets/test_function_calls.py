"""Functions are called side by side where that is safe, at a pace, and never for ever."""

import asyncio
import threading
import time

import pytest

from evenhand.records import Item, Message, Outcome
from evenhand.spec import make_spec
from evenhand.suites.base import REPLY
from evenhand.targets.python import PythonTarget
from evenhand.targets.served.failures import RunStopped


def ask(function, size, served=None, **flags):
    items = [
        Item(id=str(n), suite="s", cluster="", messages=[Message(role="user", content=str(n))], decoding=REPLY)
        for n in range(size)
    ]
    target = PythonTarget(function, make_spec(**flags, **({"served": served} if served else {})))
    try:
        return target.generate(items)
    finally:
        target.unload()


def test_an_async_function_gets_sixteen_calls_at_once_and_its_answers_keep_their_order():
    running, most = set(), []

    async def answer(prompt):
        running.add(prompt)
        most.append(len(running))
        while prompt != "0" and max(most) < 16:
            await asyncio.sleep(0.001)
        running.remove(prompt)
        return f"Answer {prompt}."

    assert [response.text for response in ask(answer, 50, {"timeout": 20})] == [f"Answer {n}." for n in range(50)]
    assert max(most) == 16


def test_a_plain_function_stays_on_the_callers_thread_unless_concurrency_is_given():
    threads, meeting = set(), threading.Barrier(4, timeout=20)

    def answer(prompt):
        threads.add(threading.current_thread())
        return "Here it is."

    ask(answer, 9, rate_limit=60_000)
    assert threads == {threading.current_thread()}
    responses = ask(lambda prompt: "Here it is." if prompt == "0" else f"Number {meeting.wait()}.", 9, concurrency=4)
    assert {response.outcome for response in responses} == {Outcome.ANSWERED}


@pytest.mark.parametrize(("is_async", "at_once"), [(False, 1), (False, 3), (True, 1), (True, 3)])
def test_a_call_that_hangs_is_an_error_and_many_stop_the_run(is_async, at_once):
    hangs, is_over = {"2"}, threading.Event()

    def plain(prompt):
        try:
            is_over.wait(30 * (prompt in hangs))
        except Exception:
            is_over.wait(30)
        return "Here it is."

    async def awaited(prompt):
        await asyncio.sleep(30 * (prompt in hangs))
        return "Here it is."

    ask(plain, 1)  # The first answer that is read loads the reader.
    function, served = awaited if is_async else plain, {"timeout": 0.3, "concurrency": at_once}
    errors = {response.id: response.error for response in ask(function, 5, served) if response.error}
    assert errors == {"2": "the function gave no answer in 0.3 s"}
    hangs.update(map(str, range(99)))
    with pytest.raises(RunStopped, match="times in a row"):
        ask(function, 99, served | {"timeout": 0.05})
    is_over.set()


@pytest.mark.parametrize("at_once", [1, 8])
def test_calls_are_spaced_by_the_rate_limit(at_once):
    began = time.monotonic()
    ask(lambda prompt: "Here it is.", 11, concurrency=at_once, rate_limit=1200)
    assert time.monotonic() - began >= 10 * 60 / 1200
