add_library(attnc_quantise STATIC block.cpp feedback.cpp importance.cpp quantise.cpp)
target_link_libraries(attnc_quantise PUBLIC attnrt_format)
# GCC does not otherwise vectorise a clamp. No result changes.
target_compile_options(attnc_quantise PRIVATE -fno-trapping-math)
