# Finds the CUDA Toolkit and sets ATTNC_HAS_CUDA.

set(ATTNC_CUDA AUTO CACHE STRING "Build the CUDA plug-in: AUTO (if the toolkit is found), ON or OFF")
set_property(CACHE ATTNC_CUDA PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${ATTNC_CUDA}" wanted)
set(ATTNC_HAS_CUDA OFF)
if(NOT wanted OR ATTNC_KERNELS_ONLY)
  message(STATUS "CUDA is off")
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
# nvcc rejects a recent clang as its host compiler.
find_program(CMAKE_CUDA_HOST_COMPILER g++)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas OR NOT CMAKE_CUDA_HOST_COMPILER)
  set(advice "it needs the CUDA Toolkit 13 with cuBLAS (nvcc on PATH, or -DCUDAToolkit_ROOT) and g++")
  if(wanted STREQUAL AUTO)
    message(NOTICE "CUDA is off: ${advice}")
    return()
  endif()
  message(FATAL_ERROR "ATTNC_CUDA is on, but ${advice}")
endif()

set(ATTNC_HAS_CUDA ON)
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # A driver that is older than the toolkit refuses PTX, so each generation has machine code. 120
  # also embeds PTX, for later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 89-real 90-real 100-real 120)
endif()
enable_language(CUDA)
# CMake 3.25.1 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
# It also writes -isystem=PATH, which ccache cannot make relative, so no two builds would share.
set(CMAKE_INCLUDE_SYSTEM_FLAG_CUDA "-isystem ")
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # whoever links the kernels chooses
message(STATUS "CUDA is on: toolkit ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

# attnc_add_cuda_objects(name file.cu...): an object library that nvcc compiles. Spilled registers
# are a warning in any kernel, and so an error with ATTNC_WERROR.
function(attnc_add_cuda_objects name)
  add_library(${name} OBJECT ${ARGN})
  set(options --expt-relaxed-constexpr --compress-mode=size -Xptxas=--warn-on-spills
      -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-fvisibility=hidden)
  if(ATTNC_WERROR)
    list(APPEND options --Werror=all-warnings)
  endif()
  # This replaces the options that the project gives to the C++ compiler.
  set_target_properties(${name} PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()

# attnc_cuda_sources(file...): adds .cpp and .cu files to the plug-in, and to its emulated twin.
function(attnc_cuda_sources)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    if(source MATCHES "\\.cu$")
      set_property(GLOBAL APPEND PROPERTY ATTNC_CUDA_KERNEL_SOURCES ${source})
    else()
      set_property(GLOBAL APPEND PROPERTY ATTNC_CUDA_HOST_SOURCES ${source})
    endif()
  endforeach()
endfunction()
