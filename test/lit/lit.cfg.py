# Run through the build tree, which knows where the tools are: lit build/test/lit/<folder>/<file>
# ruff: noqa: F821
# mypy: ignore-errors
import os
import shlex

import lit.formats

config.name = "attnc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.build_dir, "test", "lit")

# The first folder has attnc, attn-opt and attn-rt; the second FileCheck, not and split-file.
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.build_dir, "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)
config.environment["HF_HUB_OFFLINE"] = "1"
config.substitutions += [
    ("%fixtures", shlex.quote(os.path.join(config.project_dir, "test", "fixtures"))),
    ("%python", shlex.quote(config.python)),
    ("%tools", shlex.quote(os.path.join(config.build_dir, "bin"))),
]
