if(NOT ATTNC_BUILD_COMPILER OR NOT TARGET attn-serve OR NOT ATTNC_HAS_MPI)
  return()
endif()

# Some containers forbid namespaces.
add_test(NAME two_hosts
         COMMAND sh -c [[scripts/lib/two-hosts true || exit 77
                         PATH="$PWD/.venv/bin:$PATH" exec scripts/lib/two-hosts python3 -m pytest -q test/hosts]]
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(two_hosts PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                     "ATTNC_TOOLS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};OPENBLAS_NUM_THREADS=1")
