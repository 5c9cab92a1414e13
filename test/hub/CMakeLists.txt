if(NOT ATTNC_BUILD_COMPILER OR NOT TARGET attn-serve OR NOT TARGET attn_rt)
  return()
endif()

add_test(NAME hub
         COMMAND sh -c [[PATH="$PWD/.venv/bin:$PATH" exec python3 -m pytest -q test/hub]]
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(hub PROPERTIES ENVIRONMENT
                     "ATTNC_TOOLS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};OPENBLAS_NUM_THREADS=1")
