add_library(attnrt_jinja STATIC access.cpp analysis.cpp arguments.cpp arithmetic.cpp budget.cpp
            comparison.cpp conversation.cpp evaluator.cpp expression_parser.cpp filters.cpp
            globals.cpp json.cpp letters.cpp lexer.cpp loop.cpp methods.cpp parser.cpp printing.cpp
            renderer.cpp sequence_filters.cpp strings.cpp template.cpp tests.cpp value.cpp)
target_link_libraries(attnrt_jinja PRIVATE attnrt_json ${UTF8PROC_LIBRARY})
# A template runs once for each request, so small code is worth more here than fast code.
target_compile_options(attnrt_jinja PRIVATE $<$<CONFIG:Release>:-Os>)
