find_package(CLI11 REQUIRED)

# What attn-rt and attn-serve share.
add_library(attnrt_tool STATIC compiler.cpp console.cpp flags.cpp openai_reply.cpp request_flags.cpp)
target_link_libraries(attnrt_tool PUBLIC attnrt_support
                      PRIVATE attnrt attnrt_locate attnrt_options CLI11::CLI11)
target_compile_options(attnrt_tool PRIVATE $<$<CONFIG:Release>:-Oz>)
