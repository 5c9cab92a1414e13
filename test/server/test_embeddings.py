"""/v1/embeddings, against sentence-transformers' results."""

import base64

import numpy as np
import pytest
from embedders import CASES, EMBEDDERS
from serving import COMPLETIONS, Server

EMBEDDINGS = "/v1/embeddings"
TEXTS, EXPECTED = CASES["plain"]["texts"], np.array(CASES["plain"]["embeddings"])


@pytest.fixture(scope="module")
def embedder(compile_plan):
    with Server(compile_plan(EMBEDDERS / CASES["plain"]["model"]), "--max-requests", 12) as server:
        yield server


def embed(server, inputs, **parameters):
    answer = server.client.embeddings.create(model="any", input=inputs, **parameters)
    assert [each.index for each in answer.data] == list(range(len(answer.data)))
    return np.array([each.embedding for each in answer.data]), answer.usage


def test_floats_and_the_clients_default_of_base64(embedder):
    floats, usage = embed(embedder, TEXTS, encoding_format="float")
    np.testing.assert_allclose(floats, EXPECTED, atol=2e-4)
    np.testing.assert_array_equal(embed(embedder, TEXTS)[0], floats)
    ids = [embedder.post("/tokenize", {"prompt": text})["tokens"] for text in TEXTS]
    assert usage.prompt_tokens == usage.total_tokens == sum(map(len, ids))
    np.testing.assert_array_equal(embed(embedder, ids)[0], floats)
    assert "warning" not in embedder.log


@pytest.mark.parametrize("dimensions", [4, 5, 6])  # with each amount of padding
def test_fewer_dimensions(embedder, dimensions):
    body = {"input": TEXTS[0], "dimensions": dimensions, "encoding_format": "base64"}
    (found,) = embedder.post(EMBEDDINGS, body)["data"]
    expected = EXPECTED[0, :dimensions] / np.linalg.norm(EXPECTED[0, :dimensions])
    vector = np.frombuffer(base64.b64decode(found["embedding"], validate=True), "<f4")
    np.testing.assert_allclose(vector, expected, atol=1e-3)


def test_more_inputs_than_the_queue_has_places(embedder):
    np.testing.assert_allclose(
        embed(embedder, TEXTS * 10)[0], np.tile(EXPECTED, (10, 1)), atol=2e-4
    )


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"encoding_format": "int8"}, "encoding_format"),
        ({"input": ["a"] * 2049}, "input"),
        ({"input": []}, "input"),
    ],
)
def test_refusals(embedder, change, param):
    assert embedder.post(EMBEDDINGS, {"input": "a"} | change, 400)["error"]["param"] == param


def test_a_model_does_only_its_own_job(embedder, server):
    assert "embedding model" in embedder.post(COMPLETIONS, {"prompt": "a"}, 400)["error"]["message"]
    assert "generates text" in server.post(EMBEDDINGS, {"input": "a"}, 400)["error"]["message"]
