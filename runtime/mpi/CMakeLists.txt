# Only a process that mpirun has started opens this, so no other needs MPI.
add_library(attnrt_mpi MODULE binding.cpp world.cpp)
target_compile_definitions(attnrt_mpi PRIVATE ATTNRT_VERSION="${PROJECT_VERSION}" OMPI_SKIP_MPICXX
                           MPICH_SKIP_MPICXX)
target_include_directories(attnrt_mpi SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})
target_link_libraries(attnrt_mpi PRIVATE attnrt_support MPI::MPI_C ${HWLOC_LIBRARY})
set_target_properties(attnrt_mpi PROPERTIES OUTPUT_NAME attnrt-mpi CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
