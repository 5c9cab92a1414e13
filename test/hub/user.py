"""Someone with an empty home folder, who knows one hub."""

import os
import subprocess
import time
from pathlib import Path

from mock_hub import NAME

TOOLS = Path(os.environ.get("ATTNC_TOOLS") or Path(__file__).resolve().parents[2] / "build/bin")
PATIENCE = 120  # seconds; only a failing test waits this long


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def write_files(folder, files):
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


class User:
    tools = TOOLS

    def __init__(self, home, endpoint):
        self.home = home
        self.variables = {"HOME": str(home), "HF_ENDPOINT": endpoint, "PATH": os.defpath}
        if "LD_LIBRARY_PATH" in os.environ:
            self.variables["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
        self.hub_cache = home / ".cache/huggingface/hub"
        self.repository = self.hub_cache / f"models--{NAME.replace('/', '--')}"
        self.plan_cache = home / ".cache/attnc/plans"

    def start(self, tool, *arguments, stdin=subprocess.DEVNULL, **variables):
        return subprocess.Popen(
            [str(word) for word in (TOOLS / tool, *arguments)],
            env=self.variables | {name: str(value) for name, value in variables.items()},
            cwd=self.home,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, status=0, **variables):
        """Standard output. Standard error is left in `said`."""
        with self.start(*command, **variables) as process:
            output, self.said = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, self.said
        return output

    def fails(self, *command, status=1, **variables):
        """Standard error."""
        assert self.run(*command, status=status, **variables) == ""
        return self.said

    def download(self, *flags, **variables):
        return Path(self.run("attnc", NAME, "--download", *flags, **variables).rstrip("\n"))

    def keep(self, model, *flags, tool="attnc", **variables):
        """The kept plan, and whether it was compiled now."""
        path = Path(self.run(tool, model, "--cache", *flags, **variables).rstrip("\n"))
        return path, "wrote" in self.said
