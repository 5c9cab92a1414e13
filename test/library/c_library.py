"""libattnrt through ctypes."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

from driver import TOOLS

LIBRARY = ctypes.CDLL(str(TOOLS.parent / "lib/libattnrt.so"))


def c(name, *arguments, returns=c_void_p):
    function = LIBRARY["attnrt_" + name]
    function.restype = returns
    return function(*arguments)


def check(name, *arguments):
    if error := c(name, *arguments):
        raise ValueError(c("error_message", c_void_p(error), returns=ctypes.c_char_p).decode())


def make(name, *arguments):
    handle = c_void_p()
    check(name, *arguments, byref(handle))
    return handle


def tokenize(model, text):
    """The array and its length."""
    tokens, count, data = c_void_p(), c_size_t(), text.encode()
    check("tokenize", model, data, c_size_t(len(data)), True, byref(tokens), byref(count))
    return tokens, count


def text_of(completion):
    size = c_size_t()
    text = c("completion_text", completion, byref(size))
    return ctypes.string_at(text, size.value).decode()
