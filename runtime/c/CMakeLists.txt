add_library(attnrt_c SHARED embedding.cpp engine.cpp generation.cpp handles.cpp model.cpp)
target_link_libraries(attnrt_c PRIVATE attnrt attnrt_options)
target_include_directories(attnrt_c INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(attnrt_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The interface only grows, so the SONAME never changes.
set_target_properties(attnrt_c PROPERTIES
  OUTPUT_NAME attnrt EXPORT_NAME attnrt SOVERSION 1 VERSION 1.${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INTERFACE_LINK_LIBRARIES "" # its users do not need what every target here links
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
