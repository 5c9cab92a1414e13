# families/NAME.cpp defines families::NAME(), and need not be listed anywhere.
file(GLOB family_sources CONFIGURE_DEPENDS families/*.cpp)
list(TRANSFORM family_sources REPLACE ".*/(.*)\\.cpp" "\\1" OUTPUT_VARIABLE families)
list(JOIN families "(), " declared)
list(JOIN families ", " listed)
file(CONFIGURE OUTPUT families.inc CONTENT
  "std::vector<Family> @declared@();\ninline constexpr std::array kFiles = {@listed@};\n")

add_library(attnc_config STATIC
  config.cpp ${family_sources} reconcile.cpp keys/decoder.cpp keys/deepseek.cpp keys/experts.cpp
  keys/foreign.cpp keys/latent.cpp keys/moba.cpp keys/rope.cpp keys/sketch.cpp keys/windows.cpp)
target_link_libraries(attnc_config PUBLIC attnc_checkpoint)

attnc_add_mlir_library(attnc_graph_builder
  SOURCES graph_builder.cpp parts/attention.cpp parts/delta_net.cpp parts/feed_forward.cpp
          parts/latent_attention.cpp parts/streams.cpp parts/tied_attention.cpp
  LIBRARIES attnc_attn_dialect)
