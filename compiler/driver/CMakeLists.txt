add_compile_definitions(ATTNC_VERSION="${PROJECT_VERSION}")

attnc_add_mlir_library(attnc_driver
  SOURCES command_line.cpp compile.cpp console.cpp explain.cpp hub_cache.cpp inputs.cpp ir.cpp
          version1.cpp
  LIBRARIES attnc_checkpoint_text attnc_config attnc_emit attnc_graph_builder attnc_passes
            attnc_recipes attnc_writer MLIRParser)
