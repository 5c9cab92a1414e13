if(NOT ATTNC_BUILD_COMPILER)
  return()
endif()

add_test(NAME gguf
         COMMAND sh -c [[PATH="$PWD/.venv/bin:$PATH" exec python3 -m pytest -q test/gguf]]
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(gguf PROPERTIES ENVIRONMENT
                     "ATTNC_TOOLS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};OPENBLAS_NUM_THREADS=1")

attnc_add_fuzzer(fuzz_gguf SOURCES fuzz_gguf.cpp LIBRARIES attnc_gguf attnc_weights)
