if(NOT ATTNC_BUILD_COMPILER)
  return()
endif()

attnc_add_test(calibrate_test SOURCES rounding_test.cpp walk_test.cpp
               LIBRARIES attnc_calibrate attnrt_test_support)
target_compile_definitions(calibrate_test
                           PRIVATE ATTNC_TOOL="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/attnc")
add_dependencies(calibrate_test attnc)
