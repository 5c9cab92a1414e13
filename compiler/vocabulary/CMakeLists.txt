find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_path(PROTOZERO_FOLDER protozero/pbf_reader.hpp)
if(NOT PROTOZERO_FOLDER)
  message(FATAL_ERROR "The compiler needs protozero. On Debian or Ubuntu, run\n"
                      "  sudo apt-get install libprotozero-dev")
endif()

add_library(attnc_vocabulary STATIC sentencepiece.cpp tiktoken.cpp vocabulary.cpp)
target_include_directories(attnc_vocabulary SYSTEM PRIVATE ${PROTOZERO_FOLDER})
target_link_libraries(attnc_vocabulary PUBLIC attnc_support attnrt_text_compiler
                      PRIVATE OpenSSL::Crypto)
