if(NOT ATTNC_BUILD_COMPILER)
  return()
endif()

attnc_add_test(entries_test SOURCES embedding_test.cpp prediction_test.cpp verifier_test.cpp
               LIBRARIES attnrt attnrt_test_support)
target_compile_definitions(entries_test PRIVATE ATTNC_TOOL="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/attnc")
target_compile_options(entries_test PRIVATE -O0)
add_dependencies(entries_test attnc)
