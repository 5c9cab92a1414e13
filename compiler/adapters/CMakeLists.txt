add_library(attnc_adapters STATIC adapter.cpp adapter_config.cpp low_rank.cpp)
target_link_libraries(attnc_adapters PUBLIC attnc_weights PRIVATE attnrt_text)
# At -O2, g++ 12 vectorises only loops of known length.
set_source_files_properties(low_rank.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

attnc_add_mlir_library(attnc_adapting SOURCES adapting.cpp
                       LIBRARIES attnc_adapters attnc_attn_dialect)
