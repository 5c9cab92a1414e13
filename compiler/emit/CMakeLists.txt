attnc_generate(emit_kernel.cpp.inc -gen-emission)

attnc_add_mlir_library(attnc_emit
  SOURCES emit.cpp kernels.cpp limits.cpp tables.cpp
  LIBRARIES attnc_plan_dialect attnrt_format)
