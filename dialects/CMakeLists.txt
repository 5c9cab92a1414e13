add_subdirectory(generator)
add_subdirectory(attn)
add_subdirectory(plan)

attnc_add_mlir_library(attnc_dialects SOURCES registry.cpp LIBRARIES attnc_attn_dialect attnc_plan_dialect)
