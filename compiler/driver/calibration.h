#pragma once

#include "compiler/calibrate/calibrate.h"
#include "compiler/calibrate/neuron_study.h"
#include "compiler/driver/options.h"
#include "compiler/emit/emit.h"
#include "passes/remarks.h"

namespace attnc {

/// Does what --calibrate asks: gives the program's matrices their measured types, and their recipes
/// the rounded bytes, which last as long as the result. `remarks` get the reasons. `flag` is the
/// literal that names the output.
attnrt::Result<Calibration> calibrateProgram(const CompileOptions &options, const char *flag,
                                             int threads, Program &program,
                                             std::span<WeightRecipe> recipes,
                                             std::vector<PassRemark> &remarks);

/// Does the measuring that --sparse-ffn asks for, on a program without it, and reports its cost.
attnrt::Result<Measurements> studyProgram(const CompileOptions &options, const char *flag,
                                          int threads, Program &program,
                                          std::span<const WeightRecipe> recipes);

} // namespace attnc
