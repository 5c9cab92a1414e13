# The suite, for any program that defines target.h.
add_library(conformance_suite OBJECT attention_test.cpp expert_test.cpp latent_test.cpp
            linear_test.cpp overflow_test.cpp pool_test.cpp recurrent_test.cpp rig.cpp
            sketch_test.cpp sparse_test.cpp tensor_test.cpp)
target_link_libraries(conformance_suite PUBLIC attnrt_cpu GTest::gtest)
attnc_add_test(kernel_tests SOURCES cpu_target.cpp support_test.cpp LIBRARIES conformance_suite)

if(NOT ATTNC_SANITIZE)
  get_target_property(objects attnrt_cpu SOURCES)
  list(FILTER objects INCLUDE REGEX TARGET_OBJECTS)
  add_test(NAME vector_kernels_share_no_code
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${objects}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/only_own_symbols.cmake)
endif()

option(ATTNC_EMULATED_KERNELS "Also test AVX-VNNI and AVX-512 through SIMDe" OFF)
if(ATTNC_EMULATED_KERNELS)
  attnc_add_test(emulated_kernel_tests SOURCES cpu_target.cpp LIBRARIES conformance_suite)
  target_compile_definitions(emulated_kernel_tests PRIVATE ATTNC_EMULATED_KERNELS)
  set(flags -mavx2 -mfma -mf16c -Wno-psabi -Wno-ignored-attributes
            "-DATTN_EMULATED_INTRINSICS=\"test/kernels/emulated_intrinsics.h\"")
  attnc_add_vector_kernels(emulated_kernel_tests emulated_avxvnni BITS 256 INT8_DOT FLAGS ${flags})
  attnc_add_vector_kernels(emulated_kernel_tests emulated_avx512 BITS 512 FLAGS ${flags})
  attnc_add_vector_kernels(emulated_kernel_tests emulated_avx512bf16 BITS 512 INT8_DOT BF16_DOT
                           FLAGS ${flags})
  # Optimising these unrolled kernels on top of SIMDe takes minutes a file.
  foreach(name avxvnni avx512 avx512bf16)
    target_compile_options(attnrt_emulated_${name} PRIVATE -O0)
  endforeach()
endif()
