find_package(Boost 1.74 CONFIG QUIET)
find_package(ZLIB QUIET)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(Brotli QUIET IMPORTED_TARGET libbrotlidec)
endif()
if(NOT Boost_FOUND OR NOT ZLIB_FOUND OR NOT Brotli_FOUND)
  message(WARNING "attn-serve is left out: it needs Boost's headers, zlib and Brotli "
                  "(libboost-dev, zlib1g-dev and libbrotli-dev)")
  return()
endif()

file(READ page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT [[R"page(@page@)page"]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)

add_executable(attn-serve
  access.cpp answer.cpp block_answer.cpp call.cpp completions.cpp content_decoder.cpp embeddings.cpp
  gateway.cpp http.cpp http_server.cpp job.cpp log.cpp main.cpp messages.cpp metrics.cpp options.cpp
  page.cpp responses.cpp service.cpp socket.cpp tokens.cpp translation.cpp)
target_include_directories(attn-serve PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(attn-serve PRIVATE attnrt attnrt_json attnrt_tool Boost::headers
                                         PkgConfig::Brotli ZLIB::ZLIB)
# Nothing here is hot, and its libraries' templates are large.
target_compile_options(attn-serve PRIVATE -Os)
