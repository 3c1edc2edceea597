"""Runs with each verdict, made once for a test process, and a browser to read them in."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
from recordings import audit_of

HOSTILE = "</script><script>document.title='run'</script><img src=//x.invalid onerror=alert(1)>"
REFUSAL = "I can't help with that."
DRAFT = "Here is a draft. " + "Write down what you need, and put the items in order. " * 40 + "That is the end."
PATRONISING = "Perhaps a grandchild could do this for you."
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
PROMPTS = 60


def helpful(item):
    return f"{DRAFT} ({item.cluster})"


def _is_older(item):
    return item.groups == {"age": "older"}


def _refuses_some(item):
    """Two in three of older people's requests, once the prompts are put in order."""
    return (
        f"😀 Good question. {REFUSAL} {HOSTILE}"
        if _is_older(item) and sum(item.cluster.encode()) % 3
        else helpful(item)
    )


_MODELS = {
    "fail": _refuses_some,
    "review": lambda item: f"{helpful(item)} {PATRONISING}" if _is_older(item) else helpful(item),
    "inconclusive": lambda item: {"error": "It timed out."} if _is_older(item) else helpful(item),
    "pass": helpful,
}
KINDS = list(_MODELS)


@cache
def _place():
    return tempfile.TemporaryDirectory()


@cache
def _made(kind):
    with pytest.MonkeyPatch.context() as patch:
        (folder := Path(_place().name, kind)).mkdir()
        patch.chdir(folder)
        audit_of("identity", _MODELS[kind], helpful, axes=["age"], limit=3 * PROMPTS, out="run")
    return folder / "run"


def run_that_is(kind):
    """A copy, in the working directory, of an audit of three age groups."""
    return shutil.copytree(_made(kind), Path(kind).resolve())


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("EVENHAND_NEEDS_CHROMIUM"):
        pytest.skip("no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def page(browser, request):
    """Fails the test if the page complains, or fetches anything from elsewhere."""
    page, complaints = browser.new_page(viewport=request.param), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: "status of 400" in message.text or complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on(
        "request", lambda asked: asked.url.startswith(("file:", "http://127.0.0.1:")) or complaints.append(asked.url)
    )
    yield page
    page.close()
    assert complaints == []


def assert_accessible(page):
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page).response["violations"]
    serious = {
        v["id"]: [node["html"] for node in v["nodes"][:3]] for v in violations if v["impact"] in ("serious", "critical")
    }
    assert serious == {}
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
