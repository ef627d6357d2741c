"""Who is turned away, and what a default server does not offer."""

from contextlib import closing

import openai
import pytest

from minikernels.server.guards import MAX_BODY_BYTES

BODY = {"prompt": "a", "max_tokens": 1}
PAGE = "http://localhost:3000"


@pytest.fixture(scope="module")
def strict(start):
    with start(1, api_key="sesame", origins=(PAGE,), max_queue=1) as served:
        yield served


def preflight(served, origin):
    """The origin that a browser is told may call."""
    with closing(served.send("/health")) as connection:
        connection.getresponse().read()
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        connection.request("OPTIONS", "/v1/completions", headers=headers)
        return connection.getresponse().getheader("access-control-allow-origin")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "LOCALHOST"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.invalid"}, 403),
        ({"Host": "localhost.other.invalid"}, 403),
        ({"Host": "127.0.0.1.other.invalid:8000"}, 403),
        ({"Origin": PAGE}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": PAGE, "Content-Type": "text/plain"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
    ],
    ids=str,
)
def test_a_web_page_cannot_call_by_default(served, headers, status):
    steps = served.scheduler.steps
    assert served.ask("/v1/completions", BODY, headers)[0] == status
    assert (served.scheduler.steps > steps) == (status == 200)


def test_only_an_allowed_origin_passes_its_preflight(served, strict):
    assert preflight(served, PAGE) is None
    assert preflight(strict, "http://localhost:3001") is None
    assert preflight(strict, PAGE) == PAGE
    assert strict.complete(max_tokens=1, extra_headers={"Origin": PAGE}).choices


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json"])
def test_there_are_no_documentation_pages(served, path):
    status, answer = served.ask(path)
    assert (status, answer["error"]["message"]) == (404, "Not Found")


def test_a_key_is_needed_for_all_but_health(strict):
    with pytest.raises(openai.AuthenticationError) as raised:
        strict.client.with_options(api_key="sesam").models.list()
    assert raised.value.code == "invalid_api_key"
    assert strict.ask("/v1/completions", BODY)[0] == 401
    assert strict.ask("/v1/models", headers={"Authorization": "Bearer é"})[0] == 401
    assert strict.ask("/health")[0] == 200
    assert strict.complete(max_tokens=1).choices


def test_a_large_body_is_refused_before_it_is_sent(served):
    size = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    assert served.ask("/v1/completions", b"", size)[0] == 413
    with pytest.raises(openai.APIStatusError, match="at most") as raised:
        served.complete("a" * MAX_BODY_BYTES)
    assert raised.value.status_code == 413


def test_so_is_one_that_does_not_state_its_size(served):
    pieces = iter([b" " * MAX_BODY_BYTES, b" "])
    assert served.ask("/v1/completions", pieces)[0] == 413


def test_a_full_queue_refuses_until_there_is_room(strict):
    with strict.complete(stream=True, **strict.ENDLESS):
        with pytest.raises(openai.RateLimitError, match="queue is full"):
            strict.complete(n=2)
        with (
            strict.complete(stream=True, **strict.ENDLESS),
            pytest.raises(openai.RateLimitError, match="queue is full"),
        ):
            strict.complete()
    strict.wait_until_idle()
    assert len(strict.complete(n=2, max_tokens=1).choices) == 2
