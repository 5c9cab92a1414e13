find_package(Threads REQUIRED)

add_library(attnc_writer STATIC plan_writer.cpp)
target_link_libraries(attnc_writer PUBLIC attnc_weights attnrt_format Threads::Threads)
