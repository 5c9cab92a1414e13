add_library(attnc_support INTERFACE)
target_link_libraries(attnc_support INTERFACE attnrt_json)

add_library(attnc_system STATIC console.cpp file_lock.cpp)
target_link_libraries(attnc_system PUBLIC attnc_support)
