attnc_cuda_sources(allocator.cpp blas.cpp cuda_device.cpp device/launch.cpp graph_cache.cpp
                   inspector.cpp peers.cpp plugin.cpp queue.cpp step_uploader.cpp)
set_source_files_properties(plugin.cpp PROPERTIES
                            COMPILE_DEFINITIONS ATTNRT_VERSION="${PROJECT_VERSION}")

file(GLOB families CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(family IN LISTS families)
  cmake_path(GET family PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# What the plug-in's sources need, other than CUDA's libraries.
add_library(attnrt_cuda_dependencies INTERFACE)
target_link_libraries(attnrt_cuda_dependencies INTERFACE attnrt_format attnrt_support)
target_include_directories(attnrt_cuda_dependencies SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# The tests link these same objects with the emulator.
get_property(host_sources GLOBAL PROPERTY ATTNC_CUDA_HOST_SOURCES)
add_library(attnrt_cuda_host OBJECT ${host_sources})
target_link_libraries(attnrt_cuda_host PUBLIC attnrt_cuda_dependencies)

# Loading cuBLAS takes 100 ms and 200 MB, so attn-rt opens this only for --device cuda.
add_library(attnrt_cuda MODULE nccl.cpp)
target_link_libraries(attnrt_cuda PRIVATE attnrt_cuda_host CUDA::cublas CUDA::cudart_static
                      ${CMAKE_DL_LIBS})
set_target_properties(attnrt_cuda PROPERTIES OUTPUT_NAME attnrt-cuda LINKER_LANGUAGE CXX
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

get_property(kernel_sources GLOBAL PROPERTY ATTNC_CUDA_KERNEL_SOURCES)
if(kernel_sources)
  attnc_add_cuda_objects(attnrt_cuda_kernels ${kernel_sources})
  target_link_libraries(attnrt_cuda_kernels PRIVATE attnrt_cuda_dependencies)
  target_link_libraries(attnrt_cuda PRIVATE attnrt_cuda_kernels)
endif()
