"""From a checkpoint or a model's name to a plan, by running attnc."""

import os
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from . import _native

NOT_FOUND = 3


def spell(model: str | os.PathLike[str]) -> bytes:
    """Only a string can be a name on the hub."""
    return os.fsencode(model if isinstance(model, str) else Path(model).absolute())


def compile(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    weight_type: str | None = None,
    kv_type: str | None = None,
    revision: str | None = None,
    threads: int | None = None,
    flags: Sequence[str] = (),
) -> Path:
    """Compiles whatever attnc takes, downloading it if need be, and gives the plan's path.

    Without `output` the plan is kept in the user's cache, and compiled only if it is not there.
    `flags` are further arguments of attnc. Progress and warnings go to standard error.
    """
    if isinstance(flags, str):
        raise TypeError("flags is a list of arguments, not one string")
    named = {"weight-type": weight_type, "kv-type": kv_type, "revision": revision}
    words = [f"--{flag}={value}" for flag, value in named.items() if value is not None]
    if threads is not None:
        words.append(f"--threads={threads}")
    words.append("--cache" if output is None else f"--output={Path(output).absolute()}")
    done = subprocess.run(
        [*_native.compiler_command(), *flags, *words, "--", spell(model)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if done.returncode == 0:
        return Path(os.fsdecode(done.stdout.removesuffix(b"\n")) if output is None else output)
    message = done.stdout.decode(errors="backslashreplace")
    if not message:
        raise RuntimeError(f"attnc ended with status {done.returncode}; see standard error")
    raise (FileNotFoundError if done.returncode == NOT_FOUND else ValueError)(message)


def plans_of(
    model: str | os.PathLike[str],
    draft: str | os.PathLike[str] | None,
    *,
    weight_type: str | None,
    kv_type: str | None,
    revision: str | None,
    threads: int | None,
) -> tuple[Path, str | os.PathLike[str] | None]:
    """A model and its draft as plans. The types apply to whichever of them is not one yet."""
    compiles = _native.needs_compiling(spell(model))
    compiles_draft = bool(draft and _native.needs_compiling(spell(draft)))
    if not compiles:
        Path(model).stat()  # for Python's own FileNotFoundError
        if revision is not None or (not compiles_draft and (weight_type or kv_type)):
            raise ValueError(
                f"{model} is a plan, which is compiled already; "
                "leave out weight_type, kv_type and revision, or give its checkpoint"
            )
    run = partial(compile, weight_type=weight_type, kv_type=kv_type, threads=threads or None)
    return (
        run(model, revision=revision) if compiles else Path(model),
        run(draft) if draft and compiles_draft else draft,
    )
