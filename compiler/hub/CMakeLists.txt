find_package(CURL ${ATTNC_CURL_VERSION} QUIET)
find_package(OpenSSL QUIET COMPONENTS Crypto)
if(NOT CURL_FOUND OR NOT OpenSSL_FOUND)
  message(FATAL_ERROR "The compiler needs libcurl ${ATTNC_CURL_VERSION} and OpenSSL. On Debian or "
                      "Ubuntu, run\n  sudo apt-get install libcurl4-openssl-dev libssl-dev")
endif()

add_library(attnc_hub STATIC api.cpp blob.cpp cache.cpp download.cpp gguf_file.cpp http.cpp
                             settings.cpp snapshot.cpp)
target_link_libraries(attnc_hub PUBLIC attnc_checkpoint
                      PRIVATE attnc_gguf attnc_system attnrt_locate CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(attnc_hub PRIVATE ATTNC_VERSION="${PROJECT_VERSION}")
