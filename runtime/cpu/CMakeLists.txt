include(VectorKernels)
find_package(Threads REQUIRED)

add_library(attnrt_cpu STATIC
  attention_runner.cpp attention_workspace.cpp cpu_backend.cpp expert_runner.cpp index_runner.cpp
  instruction_sets.cpp linear_runner.cpp recurrent_runner.cpp routing.cpp sparse_runner.cpp
  strided_kernels.cpp thread_pool.cpp vector_backend.cpp
  reference/attention_kernels.cpp reference/backend.cpp reference/expert_kernels.cpp
  reference/recurrent_kernels.cpp reference/sketch.cpp reference/sparse_kernels.cpp
  reference/stream_kernels.cpp reference/tensor_kernels.cpp)
target_link_libraries(attnrt_cpu PUBLIC attnrt_format attnrt_support Threads::Threads)
file(GLOB reference_sources reference/*.cpp)
attnc_cold_sources(${reference_sources})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprfchw)
  attnc_add_vector_kernels(attnrt_cpu avx2 BITS 256 FLAGS ${avx2})
  attnc_add_vector_kernels(attnrt_cpu avxvnni BITS 256 INT8_DOT NEEDS avx_vnni
                           FLAGS ${avx2} -mavxvnni)
  attnc_add_vector_kernels(attnrt_cpu avx512 BITS 512 NEEDS avx512vl FLAGS ${avx512})
  attnc_add_vector_kernels(attnrt_cpu avx512vnni BITS 512 INT8_DOT NEEDS avx512_vnni
                           FLAGS ${avx512} -mavx512vnni)
  attnc_add_vector_kernels(attnrt_cpu avx512bf16 BITS 512 INT8_DOT BF16_DOT NEEDS avx512_bf16
                           FLAGS ${avx512} -mavx512vnni -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  attnc_add_vector_kernels(attnrt_cpu neon BITS 128)
  attnc_add_vector_kernels(attnrt_cpu neondot BITS 128 INT8_DOT FLAGS -march=armv8.2-a+dotprod)
  attnc_add_vector_kernels(attnrt_cpu neonbf16 BITS 128 INT8_DOT BF16_DOT
                           FLAGS -march=armv8.2-a+dotprod+bf16)
else()
  message(FATAL_ERROR "attnc supports x86-64 and aarch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
