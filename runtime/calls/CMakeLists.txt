add_library(attnrt_calls STATIC answer_parser.cpp bare_object.cpp call_format.cpp)
target_link_libraries(attnrt_calls PRIVATE attnrt_json)
target_compile_options(attnrt_calls PRIVATE $<$<CONFIG:Release>:-Os>)
