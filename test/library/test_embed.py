"""Embeddings through Python and C, against sentence-transformers."""

import ctypes
import json
from ctypes import byref, c_char_p, c_size_t

import attn_rt
import numpy as np
import pytest
from c_library import c, check, make
from comparison import assert_close
from driver import F32, call
from embedders import CASES, EMBEDDERS

TEXTS = CASES["plain"]["texts"]
NAMES = ["plain", "named prompt", "own prompt", "dimensions"]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    path = tmp_path_factory.mktemp("embedder") / "plan.bin"
    call("attnc", EMBEDDERS / "qwen3-last", *F32, "-o", path)
    return path


def test_python_embeds_texts_and_ids(embedder):
    with attn_rt.Model(embedder, threads=1) as model:
        assert model.info.embedding_dimensions == 24
        for name in NAMES:
            found = model.embed(TEXTS, **CASES[name]["options"])
            assert found.dtype == np.float32
            assert_close(found, np.array(CASES[name]["embeddings"]))
        rows, ids = model.embed(iter(TEXTS)), model.encode(TEXTS[2])
        for alone in [TEXTS[2], ids, np.array(ids)]:
            np.testing.assert_array_equal(model.embed(alone), rows[2])
        np.testing.assert_array_equal(model.embed([ids, TEXTS[0]]), rows[[2, 0]])
        assert model.embed([], dimensions=5).shape == (0, 5)


def test_python_refuses_by_name(embedder, plan):
    with attn_rt.Model(embedder, threads=1, context=20) as model:
        with pytest.raises(ValueError, match=r"item 2 of the batch.*maximum context length"):
            model.embed(TEXTS)
        assert_close(model.embed(TEXTS, truncate=True), np.array(CASES["truncated"]["embeddings"]))
        with pytest.raises(TypeError, match="unexpected keyword argument 'seed'"):
            model.embed("a", seed=1)
        for use in [lambda: model.generate("a"), lambda: model([1, 2])]:
            with pytest.raises(ValueError, match="this is an embedding model"):
                use()
    with attn_rt.Model(plan, threads=1) as model:
        assert model.info.embedding_dimensions == 0
        with pytest.raises(ValueError, match="this model generates text"):
            model.embed("a")


def embed_in_c(engine, texts, options, with_lengths=False):
    count, found, width = len(texts), ctypes.POINTER(ctypes.c_float)(), c_size_t()
    lengths = (c_size_t * count)(*map(len, texts)) if with_lengths else None
    pointers = (c_char_p * count)(*(text + b"ignored" if with_lengths else text for text in texts))
    check("embed", engine, pointers, lengths, c_size_t(count), options, byref(found), byref(width))
    rows = np.ctypeslib.as_array(found, (count, width.value)).copy()
    c("free", found, returns=None)
    return rows


def test_c_embeds_texts(embedder):
    model = make("model_open", bytes(embedder))
    assert c("model_get", model, 9, returns=ctypes.c_int64) == 24
    engine, texts = make("engine_create", model, None), [text.encode() for text in TEXTS]
    assert_close(embed_in_c(engine, texts, None), np.array(CASES["plain"]["embeddings"]))
    for name in NAMES:
        found = embed_in_c(engine, texts, json.dumps(CASES[name]["options"]).encode(), True)
        assert_close(found, np.array(CASES[name]["embeddings"]))
    for given, options, message in [
        ([], None, "`count` is 0"),
        ([b"a", None], None, r"`texts\[1\]` is NULL"),
        ([b"\xff"], None, "not valid UTF-8"),
        ([b"a"], b"[]", "a JSON object"),
    ]:
        with pytest.raises(ValueError, match=message):
            embed_in_c(engine, given, options)
    c("engine_free", engine, returns=None)
    c("model_free", model, returns=None)
