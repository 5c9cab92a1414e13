# The package attn_rt, for pip (which sets SKBUILD) or for the Python that the scripts set up.

if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3 CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  set(advice "it needs Python 3.11 or later, its headers (Debian's python3-dev) and nanobind 3")
  if(SKBUILD)
    message(FATAL_ERROR "The Python module cannot be built: ${advice}")
  endif()
  message(STATUS "The Python module is off: ${advice}")
  return()
endif()

nanobind_add_module(attn_rt NB_SUPPRESS_WARNINGS PROTECT_STACK native.cpp)
target_link_libraries(attn_rt PRIVATE attnrt attnrt_locate attnrt_options)
target_link_options(attn_rt PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(attn_rt PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY attn_rt
                      NANOBIND_DIR ${NB_DIR})

# With the sources beside the extension, this folder on PYTHONPATH gives the package.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} attn_rt/*.py*)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/attn_rt)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
       SYMBOLIC)
endforeach()
if(TARGET attnrt_cuda)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libattnrt-cuda.so
       ${CMAKE_CURRENT_BINARY_DIR}/attn_rt/libattnrt-cuda.so SYMBOLIC)
endif()
if(TARGET attnc) # the runtime looks for it beside the extension
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/attnc ${CMAKE_CURRENT_BINARY_DIR}/attn_rt/attnc
       SYMBOLIC)
endif()
