add_library(attnrt_chat STATIC chat.cpp)
target_link_libraries(attnrt_chat PRIVATE attnrt_jinja attnrt_json attnrt_model)
