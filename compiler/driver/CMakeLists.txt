add_compile_definitions(ATTNC_VERSION="${PROJECT_VERSION}")

attnc_add_mlir_library(attnc_driver
  SOURCES calibration.cpp command_line.cpp compile.cpp explain.cpp inputs.cpp ir.cpp plan_cache.cpp
          version1.cpp
  LIBRARIES attnc_adapting attnc_calibrate attnc_checkpoint_text attnc_config attnc_emit attnc_gguf
            attnc_graph_builder attnc_hub attnc_passes attnc_recipes attnc_system attnc_writer
            attnrt_locate MLIRParser)
