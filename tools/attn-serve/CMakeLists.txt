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

add_executable(attn-serve
  access.cpp call.cpp content_decoder.cpp gateway.cpp http.cpp http_server.cpp job.cpp log.cpp main.cpp
  metrics.cpp options.cpp service.cpp socket.cpp)
target_link_libraries(attn-serve PRIVATE attnrt attnrt_json attnrt_tool Boost::headers
                                         PkgConfig::Brotli ZLIB::ZLIB)
# Nothing here is hot, and its libraries' templates are large.
target_compile_options(attn-serve PRIVATE -Os)
