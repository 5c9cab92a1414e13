include(Xgrammar)
target_sources(xgrammar PRIVATE time_limit.cpp xgrammar_hooks.cpp)
target_include_directories(xgrammar SYSTEM PRIVATE $<TARGET_PROPERTY:SOURCE_FOLDER>)

add_library(attnrt_grammar STATIC call_grammar.cpp constraint.cpp json_grammar.cpp numbers.cpp
            regex.cpp rules.cpp schema.cpp)
target_link_libraries(attnrt_grammar PRIVATE attnrt_calls attnrt_json attnrt_model attnrt_sampling
                      xgrammar)
# Writing a grammar is done once for each request.
target_compile_options(attnrt_grammar PRIVATE $<$<CONFIG:Release>:-Os>)
