"""Who may use the server: keys, and the web pages in a browser on the same machine."""

import json
from pathlib import Path

import openai
import pytest
from serving import COMPLETIONS, Server, run

HI = {"prompt": "Hi", "max_tokens": 1}
APP = "https://app.example"


def code_of(response):
    return response.status, json.loads(response.data)["error"]["code"]


@pytest.mark.parametrize("source", ["flag", "environment"])
def test_the_key_guards_all_but_health(plan, source):
    flags = ("--api-key", "secret") if source == "flag" else ()
    variable = {"ATTN_SERVE_API_KEY": "other" if source == "flag" else "secret"}
    with Server(plan, *flags, key="secret", environment=variable) as server:
        assert server.client.completions.create(model="tiny", prompt="Hi").choices
        for key in ("secre", "secrets", "secretsecret", "Secret", "other", "secr%65t"):
            with pytest.raises(openai.AuthenticationError):
                server.client.with_options(api_key=key).completions.create(model="", prompt="Hi")
        for path in ("/metrics", "/v1/models", "/nothing"):
            assert code_of(server.request("GET", path, headers={})) == (401, "invalid_api_key")
        assert server.request("GET", "/health", headers={}).status == 200
    assert "secret" not in server.log


@pytest.mark.parametrize("flags", [("--api-key", "secret"), ("--api-key=secret",)])
def test_the_list_of_processes_does_not_show_the_key(plan, flags):
    with Server(plan, *flags, key="secret") as server:
        assert "secret" not in Path(f"/proc/{server.process.pid}/cmdline").read_text()
        assert server.request("GET", "/v1/models").status == 200


def test_a_key_is_taken_as_it_is_and_needs_no_other_guard(plan):
    with Server(plan, "--api-key", "k%41y", key="k%41y") as server:
        foreign = server.headers | {"Origin": APP, "Host": "llm.example"}
        response = server.request("POST", COMPLETIONS, HI, foreign)
        assert response.status == 200 and "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize("origin", [APP, "null", "http://localhost:1", "http://127.0.0.1.example"])
def test_a_foreign_page_cannot_post(server, origin):
    for method in ("POST", "OPTIONS"):
        response = server.request(method, COMPLETIONS, HI, {"Origin": origin})
        assert code_of(response) == (403, "origin_not_allowed")
    response = server.request("GET", "/v1/models", headers={"Origin": origin})
    assert response.status == 200 and "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize(
    "host", ["llm.example:8080", "127.0.0.1.example", "localhost.example", "localhost:1@x", "[::2]"]
)
def test_a_foreign_name_gets_nothing(server, host):
    for method, path in [("GET", "/health"), ("GET", "/metrics"), ("POST", COMPLETIONS)]:
        response = server.request(method, path, headers={"Host": host, "Origin": f"http://{host}"})
        assert code_of(response) == (403, "host_not_allowed")


@pytest.mark.parametrize("host", ["LocalHost", "localhost.:9", "127.0.0.2:80", "[::1]:8080"])
def test_the_servers_own_names_and_pages(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert server.request("POST", COMPLETIONS, HI, headers).status == 200


def test_allowed_hosts_and_origins(plan):
    flags = ["--allow-host", "LLM.example", "--allow-host", "b.example:80"]
    flags += ["--allow-origin", "https://App.example:443/", "--allow-origin", "http://localhost:3"]
    with Server(plan, *flags) as server:
        for host, status in [("llm.example:9", 200), ("b.example", 200), ("c.example", 403)]:
            assert server.request("GET", "/health", headers={"Host": host}).status == status
        for origin, change in [(APP, {}), ("http://localhost:3", {"stream": True})]:
            response = server.request("POST", COMPLETIONS, HI | change, {"Origin": origin})
            assert response.status == 200
            assert response.headers["Access-Control-Allow-Origin"] == origin
            assert response.headers["Vary"] == "Origin"
        assert server.request("POST", COMPLETIONS, HI, {"Origin": APP + ":8"}).status == 403


@pytest.mark.parametrize("allowed", [APP, "*"])
def test_a_preflight_needs_no_key_and_a_page_can_read_errors(plan, allowed):
    with Server(plan, "--api-key", "secret", "--allow-origin", allowed) as server:
        asks = {"Access-Control-Request-Method": "POST"}
        asks |= {"Access-Control-Request-Headers": "authorization,x-stainless-os"}
        response = server.request("OPTIONS", COMPLETIONS, headers={"Origin": APP} | asks)
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (204, APP)
        assert "POST" in response.headers["Access-Control-Allow-Methods"]
        assert response.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
        response = server.request("POST", COMPLETIONS, HI, {"Origin": APP})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, APP)


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--allow-origin", "app.example"), ("--allow-origin", APP + "/x"), ("--allow-host", APP)],
)
def test_a_value_that_could_match_nothing_is_refused(plan, flag, value):
    done = run("attn-serve", plan, flag, value)
    assert done.returncode == 2 and f"{flag}: expected" in done.stderr
