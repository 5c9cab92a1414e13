# The table needs no model, so the compiler reads a checkpoint's defaults with it too.
add_library(attnrt_options STATIC check.cpp option_table.cpp output_options.cpp)
target_link_libraries(attnrt_options PUBLIC attnrt_json)

add_library(attnrt_request STATIC answer_form.cpp embedding_reader.cpp foreign_keys.cpp task_reader.cpp)
target_link_libraries(attnrt_request PUBLIC attnrt_options PRIVATE attnrt_chat attnrt_grammar attnrt_model)

# They run once for each request, and the JSON library's templates are large.
attnc_cold_sources(answer_form.cpp check.cpp embedding_reader.cpp foreign_keys.cpp option_table.cpp
                   output_options.cpp task_reader.cpp)
