if(NOT ATTNC_HAS_CUDA)
  return()
endif()
add_subdirectory(emulator)

# The plug-in's host code, as it is, with its kernels and CUDA's libraries emulated.
get_property(kernel_sources GLOBAL PROPERTY ATTNC_CUDA_KERNEL_SOURCES)
add_library(attnrt_cuda_emulated INTERFACE)
target_link_libraries(attnrt_cuda_emulated INTERFACE $<TARGET_OBJECTS:attnrt_cuda_host>
                      attnrt_cuda_dependencies cuda_emulator)
if(kernel_sources)
  attnc_add_emulated_kernels(attnrt_cuda_emulated_kernels ${kernel_sources})
  target_link_libraries(attnrt_cuda_emulated_kernels PRIVATE attnrt_cuda_dependencies)
  target_link_libraries(attnrt_cuda_emulated INTERFACE
                        $<TARGET_OBJECTS:attnrt_cuda_emulated_kernels>)
endif()

# For programs that have kernels of their own.
add_library(cuda_launcher OBJECT ${PROJECT_SOURCE_DIR}/runtime/cuda/device/launch.cpp)
target_include_directories(cuda_launcher SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set(launcher $<TARGET_OBJECTS:cuda_launcher>)

attnc_add_emulated_kernels(cuda_emulator_cases execution_test.cu instructions_test.cu)
attnc_add_test(cuda_emulator_test SOURCES runtime_test.cpp ${launcher} LIBRARIES cuda_emulator_cases)

add_library(attnrt_cuda_linked OBJECT linked_plugin.cpp linked_nccl.cpp)
target_link_libraries(attnrt_cuda_linked PUBLIC attnrt_cuda_dependencies)
target_link_libraries(attnrt_cuda_emulated INTERFACE $<TARGET_OBJECTS:attnrt_cuda_linked>)

add_library(cuda_target OBJECT cuda_target.cpp)
target_link_libraries(cuda_target PUBLIC attnrt_cuda_dependencies GTest::gtest)
attnc_add_test(cuda_kernel_tests LIBRARIES conformance_suite cuda_target attnrt_cuda_emulated)
attnc_add_test(cuda_engine_test SOURCES engine_test.cpp
               LIBRARIES attnrt_cuda_emulated attnrt attnrt_test_support)
if(ATTNC_BUILD_COMPILER)
  attnc_add_test(cuda_cards_test SOURCES cards_test.cpp
                 LIBRARIES attnrt_cuda_emulated attnrt attnrt_test_support attnc_driver)
  attnc_use_mlir(cuda_cards_test)
endif()

# The ordinary tool on the emulator. It is never installed.
find_package(CLI11 REQUIRED)
add_executable(attn-rt-emulated $<TARGET_OBJECTS:attn-rt>)
target_link_libraries(attn-rt-emulated PRIVATE attnrt_cuda_emulated
                      $<TARGET_PROPERTY:attn-rt,LINK_LIBRARIES>)

# For rehearsals of scripts/gpu-check.
attnc_add_emulated_kernels(gpu_limits_emulated ${PROJECT_SOURCE_DIR}/bench/gpu_limits.cu)
add_executable(gpu-limits-emulated ${launcher})
target_link_libraries(gpu-limits-emulated PRIVATE gpu_limits_emulated)
set_target_properties(gpu-limits-emulated PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_subdirectory(gpu)
