add_library(attnc_weights STATIC dequantise.cpp elements.cpp encoder.cpp parts.cpp tensor.cpp views.cpp)
target_link_libraries(attnc_weights PUBLIC attnc_checkpoint attnc_quantise)
# At -O2, g++ 12 vectorises only loops of known length.
set_source_files_properties(elements.cpp tensor.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

attnc_add_mlir_library(attnc_recipes SOURCES recipes.cpp LIBRARIES attnc_adapters attnc_attn_dialect attnc_weights)
