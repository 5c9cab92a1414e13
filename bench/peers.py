"""Driving llama.cpp and ik_llama.cpp through their llama-bench and llama-server programs."""

import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.process import BenchError, Command, creating, run
from bench.random_models import write_gguf
from bench.servers import Load
from bench.shapes import Shape
from bench.workload import Rates, Workload

# The GGUF formats that each of our weight types is compared with.
FORMATS = {"f16": ["F16"], "bf16": ["BF16"], "q8": ["Q8_0"], "q4": ["Q4_0", "Q4_K_M"]}
# Longer prompts are their own warm-up, and llama.cpp's would run them twice.
LONGEST_WARMED_PROMPT = 2048


@dataclass(frozen=True)
class Peer:
    name: str
    program: Path
    is_ik: bool
    cache: Path
    threads: int
    flash_attention: bool = True

    def model(self, shape: Shape, gguf_format: str, with_vocabulary: bool = False) -> Path:
        """A GGUF with random weights. A peer quantises its own, with the mix that it prefers."""
        folder = self.cache / ("gguf-with-vocabulary" if with_vocabulary else "gguf")
        if gguf_format in ("F16", "BF16"):
            path = folder / f"{shape.name}-{gguf_format}.gguf"
            if not path.exists():
                write_gguf(path, shape, gguf_format, with_vocabulary)
            return path
        return self.quantised(self.model(shape, "F16", with_vocabulary), gguf_format, folder)

    def _tool(self, name: str) -> Path:
        tool = self.program.with_name(name)
        if not tool.exists():
            raise BenchError(f"{tool} is needed too; build that target")
        return tool

    def _importance_matrix(self, source: Path, text: str) -> Path:
        path = self.cache / "gguf" / f"{source.stem}-imatrix-{self.name}.gguf"
        if not path.exists():
            with creating(path) as partial, tempfile.NamedTemporaryFile("w") as file:
                print(text, end="", file=file, flush=True)
                flags: Command = ["-c", 512, "-b", 512, "--chunks", 12, "-t", self.threads]
                tool = self._tool("llama-imatrix")
                run([tool, "-m", source, "-f", file.name, "-o", partial, "--no-ppl", *flags])
        return path

    def quantised(
        self, source: Path, gguf_format: str, folder: Path | None = None, importance_text: str = ""
    ) -> Path:
        kind = gguf_format + ("-imatrix" if importance_text else "")
        name = f"{source.stem.removesuffix('-F16')}-{kind}-{self.name}.gguf"
        path = (folder or self.cache / "gguf") / name
        if not path.exists():
            quantize: Command = [self._tool("llama-quantize")]
            if importance_text:
                matrix = self._importance_matrix(source, importance_text)
                quantize = [*quantize, "--imatrix", matrix]
            with creating(path) as partial:
                run([*quantize, source, partial, gguf_format, self.threads])
        return path

    def draft_flags(self, draft: Path) -> Command:
        """The length and the confidence are the best of 3 and 0, 7 and 0.5, and 15 and 0.75."""
        if self.is_ik:
            return ["-md", draft, "--spec-type", "draft:n_max=15,p_min=0.75"]
        limits: Command = ["--spec-draft-n-max", 7, "--spec-draft-p-min", "0.5"]
        return ["-md", draft, "--spec-type", "draft-simple", *limits]

    def server(self, model: Path, load: Load) -> Command:
        """A slot for each client, and no time spent on saving prompts that will not come again."""
        context = load.clients * (load.prompt_tokens + load.new_tokens + 64)
        flags: Command = ["-t", self.threads, "-fa", "on", "-np", load.clients, "-c", context]
        repack = ["-rtr"] if self.is_ik else []
        return [self.program, "-m", model, *flags, "--cache-ram", 0, *repack]

    def _command(self, model: Path, *flags: str | int) -> Command:
        flash = int(self.flash_attention)
        return [self.program, "-m", model, "-t", self.threads, "-fa", flash, "-o", "json", *flags]

    def _no_warmup(self) -> list[str]:
        return ["-w", "0"] if self.is_ik else ["--no-warmup"]

    def first_token_command(self, model: Path, prompt_tokens: int) -> Command:
        """The least that gives a prompt's logits: no tokenizer, warm-up or optional repacking."""
        return self._command(model, "-p", prompt_tokens, "-n", 0, "-r", 1, *self._no_warmup())

    def rates(self, model: Path, work: Workload) -> Rates:
        rates: Rates = {}
        if work.prefill:
            warmup = self._no_warmup() if work.prefill > LONGEST_WARMED_PROMPT else []
            rates["prefill", 0] = self._rate(
                model, work.repeat, "-p", work.prefill, "-n", 0, *warmup
            )
        for depth in work.depths if work.decode else ():
            rates["decode", depth] = self._decode_rate(model, work, depth)
        return rates

    def _decode_rate(self, model: Path, work: Workload, depth: int) -> float:
        if depth == 0:
            return self._rate(model, work.repeat, "-p", 0, "-n", work.decode)
        if self.is_ik:  # which would fill the cache again for every repetition
            return self._rate(model, 1, "-p", 0, "-n", 0, "-gp", f"{depth},{work.decode}")
        return self._rate(model, work.repeat, "-p", 0, "-n", work.decode, "-d", depth)

    def _rate(self, model: Path, repeat: int, *flags: str | int) -> float:
        repack = ["-rtr", "1"] if self.is_ik else []
        output = run(self._command(model, "-r", repeat, *repack, *flags))
        # ik_llama.cpp mixes remarks into its standard output.
        start = output.index('"samples_ts":') + len('"samples_ts":')
        samples, _ = json.JSONDecoder().raw_decode(output[start:].lstrip())
        return float(statistics.median(samples))


def identify(programs: list[Path], cache: Path, threads: int) -> list[Peer]:
    peers: list[Peer] = []
    for program in programs:
        # ik_llama.cpp's server ends its help with a failure.
        usage = subprocess.run([program, "--help"], capture_output=True, check=False).stdout
        is_ik = b"--run-time-repack" in usage
        name = "ik_llama.cpp" if is_ik else "llama.cpp"
        if alike := sum(peer.is_ik == is_ik for peer in peers):
            name += f"-{alike + 1}"
        peers.append(Peer(name, program, is_ik, cache, threads))
    return peers
