# attnc_add_vector_kernels(target name BITS n [INT8_DOT] [BF16_DOT] [NEEDS flag] FLAGS ...):
# compiles runtime/cpu/simd into the namespace attnrt::cpu::name, and adds the result to a target.
# NEEDS is the flag of /proc/cpuinfo without which this machine would never run them.
function(attnc_add_vector_kernels target name)
  cmake_parse_arguments(ARG "INT8_DOT;BF16_DOT" "BITS;NEEDS" "FLAGS" ${ARGN})
  set(sources attention cache encode experts indexer kernels latents linear pairs queries rowwise
              pools streams tile_product)
  list(APPEND sources float_tiles integer_tiles gather sketch top_k convolution delta_rule
              single_rows sparse)
  list(TRANSFORM sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/runtime/cpu/simd/\\0.cpp")
  add_library(attnrt_${name} OBJECT ${sources})
  target_compile_definitions(attnrt_${name} PRIVATE ATTN_TARGET=${name} ATTN_VECTOR_BITS=${ARG_BITS}
    ATTN_INT8_DOT=$<BOOL:${ARG_INT8_DOT}> ATTN_BF16_DOT=$<BOOL:${ARG_BF16_DOT}>)
  # Optimised in every build type: that is what keeps shared inline code out of these objects.
  target_compile_options(attnrt_${name} PRIVATE ${ARG_FLAGS} -O2 -fno-math-errno -fno-exceptions)
  if(NOT ATTNC_SANITIZE) # nothing unwinds through them
    target_compile_options(attnrt_${name} PRIVATE
      $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables -fno-unwind-tables>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # g++ 12 warns about its own AVX-512 header
    target_compile_options(attnrt_${name} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  if(ATTNC_SANITIZE AND ARG_NEEDS)
    file(STRINGS /proc/cpuinfo runs_here REGEX "^flags.* ${ARG_NEEDS}( |$)" LIMIT_COUNT 1)
    if(NOT runs_here) # instrumenting the unrolled tiles takes minutes
      target_compile_options(attnrt_${name} PRIVATE -fno-sanitize=all)
    endif()
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:attnrt_${name}>)
endfunction()
