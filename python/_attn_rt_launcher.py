"""The commands that pip installs. It is outside attn_rt so that they start without NumPy."""

import os
import shutil
import sys
from pathlib import Path

NEEDS = {
    "attnc": "MLIR 22, libcurl or OpenSSL",
    "attn-opt": "MLIR 22, libcurl or OpenSSL",
    "attn-rt": "CLI11 or libedit",
    "attn-serve": "CLI11, libedit, Boost, zlib or Brotli",
}


def main() -> None:
    """Becomes the tool that the command is named for."""
    command = Path(sys.argv[0]).resolve()
    tool = Path(__file__).with_name("attn_rt") / command.name
    if tool.exists():
        os.execv(tool, [command.name, *sys.argv[1:]])
    # A tool that pip left out must not hide one that is installed elsewhere.
    others = [path for path in os.get_exec_path() if Path(path, command.name).resolve() != command]
    os.environ["PATH"] = os.pathsep.join(others)
    if other := shutil.which(command.name):
        os.execv(other, [other, *sys.argv[1:]])
    sys.exit(
        f"{command.name}: error: pip left this tool out, since it did not find "
        f"{NEEDS[command.name]}; add what is missing and install again, or install the wheel"
    )
