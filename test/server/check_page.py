"""The chat page in headless Chromium: `scripts/test-full page`. Screenshots go to build/page."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import PATIENCE, TOOLS, Server

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=2</script> &amp; <b>b</b>'
CODE = "if a < b:\n    print('</pre>')"
ANSWER = (HOSTILE[:9], HOSTILE[9:] + "\n\n``", f"`python\n{CODE}\n`", "``\nDone.")
SCRIPT = ("<think>\nIs <i>this", "</i> safe?\n</think>\n\n", *ANSWER)
ENDLESS = ("--ignore-eos", "--temperature", 50, "--context", 4_000_000, "--cache-memory", 2)

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell"),
            args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@contextmanager
def visit(browser, server, **options):
    """The page, which must throw nothing, and ask nothing of anyone but its server."""
    origin = f"http://127.0.0.1:{server.port}/"
    with browser.new_context(**{"viewport": {"width": 900, "height": 560}} | options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        page.goto(origin)
        yield page
        assert not faults


def say(page, text):
    """The messages that the page sends."""
    page.get_by_label("Message").fill(text)
    with page.expect_request("**/chat/completions") as sent:
        page.keyboard.press("Enter")
    return sent.value.post_data_json["messages"]


def photograph(page, name):
    page.screenshot(path=TOOLS.parent / "page" / f"{name}.png")


def test_a_conversation_stays_text_with_its_reasoning_folded(browser, speaking):
    with visit(browser, speaking(*SCRIPT)) as page:
        expect(page.get_by_role("heading")).to_have_text("tiny")
        (question,) = say(page, "Show me <u>markup</u>")
        expect(page.locator(".note")).to_have_text(re.compile(r"^\d+ tokens · \d+\.\d tokens/s$"))
        assert page.locator(".user").text_content() == "Show me <u>markup</u>"
        assert page.locator(".content > *").all_text_contents() == [HOSTILE, CODE, "Done."]
        assert page.locator("main :is(img, script, b, i, u)").count() == 0
        assert page.title() == "tiny"

        reasoning = page.get_by_text("Is <i>this</i> safe?")
        expect(reasoning).to_be_hidden()
        photograph(page, "folded")
        page.get_by_text("Reasoning").click()
        expect(reasoning).to_be_visible()

        first, answer, _ = say(page, "Again")
        assert (first, answer["content"]) == (question, "".join(ANSWER))
        expect(page.get_by_text("tokens/s")).to_have_count(2)
        page.set_viewport_size({"width": 380, "height": 700})
        page.emulate_media(color_scheme="dark")
        photograph(page, "narrow")
        assert page.evaluate("document.documentElement.scrollWidth") == 380

        page.get_by_role("button", name="New chat").click()
        expect(page.locator("article")).to_have_count(0)
        assert len(say(page, "Anew")) == 1


def test_the_policy_forbids_markup_from_strings_and_other_scripts(browser, server):
    with visit(browser, server) as page:
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>b</b>'")
        with pytest.raises(Exception, match="Trusted|Content Security Policy"):
            page.add_script_tag(content="document.title = 1")
    policies = {server.request("GET", "/").headers["Content-Security-Policy"] for _ in range(2)}
    assert len(policies) == 2  # a nonce is used once


def test_an_answer_streams_until_it_is_stopped(browser, plan, template):
    with (
        Server(plan, "--chat-template", template, *ENDLESS) as server,
        visit(browser, server) as page,
    ):
        say(page, "Go on")
        expect(page.locator(".content")).not_to_be_empty()
        page.get_by_role("button", name="Stop").click()
        expect(page.locator(".note")).to_have_text("Stopped")
        server.wait_for(**{"requests_total cancelled": 1}, kv_cache_active_bytes=0)
        assert [message["role"] for message in say(page, "More")] == ["user", "assistant", "user"]
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Send")).to_be_visible()


def test_a_refused_message_can_be_sent_again(browser, server):
    with visit(browser, server) as page:
        say(page, "forbidden")
        expect(page.get_by_role("alert")).to_contain_text("not that word")
        expect(page.get_by_label("Message")).to_have_value("forbidden")
        expect(page.locator("article")).to_have_count(0)


def test_it_asks_for_the_key(browser, plan, template):
    flags = ("--chat-template", template, "--api-key", "secret", "--ignore-eos", "-n", 5)
    with Server(plan, *flags) as server, visit(browser, server) as page:
        expect(page.get_by_role("alert")).to_have_text("This server needs its API key.")
        photograph(page, "locked")
        page.get_by_label("API key").fill("guess")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_be_hidden()
        page.reload()
        say(page, "Hello")
        expect(page.locator(".note")).to_have_text(re.compile("^5 tokens .* cut off at the limit$"))
