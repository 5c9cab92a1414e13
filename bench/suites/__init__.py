"""A suite is a function from a Context to Tables. Its one-line docstring appears in --help."""

from collections.abc import Callable, Iterator

from bench.context import Context
from bench.report import Table
from bench.suites.batch import batch
from bench.suites.compiling import compiling
from bench.suites.constraints import constraints
from bench.suites.deepseek import deepseek
from bench.suites.dense import dense
from bench.suites.families import families
from bench.suites.imported import imported
from bench.suites.levels import levels
from bench.suites.long_context import long_context
from bench.suites.quality import quality
from bench.suites.quantisation import quantisation
from bench.suites.ranks import ranks
from bench.suites.recall import recall
from bench.suites.serving import serving
from bench.suites.sparse import neurons, sparse
from bench.suites.speculation import lookup, speculation
from bench.suites.startup import startup

SUITES: dict[str, Callable[[Context], Iterator[Table]]] = {
    "dense": dense,
    "levels": levels,
    "batch": batch,
    "serving": serving,
    "speculation": speculation,
    "lookup": lookup,
    "constraints": constraints,
    "startup": startup,
    "compile": compiling,
    "long": long_context,
    "quality": quality,
    "recall": recall,
    "weights": quantisation,
    "gguf": imported,
    "deepseek": deepseek,
    "families": families,
    "sparse": sparse,
    "neurons": neurons,
    "ranks": ranks,
}
