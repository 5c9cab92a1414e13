find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

include(FlatBuffersSchema)
attnc_add_schema(attnrt_tokenizer_schema tokenizer.fbs)

add_library(attnrt_text STATIC added_tokens.cpp bpe.cpp decoder.cpp normalizer.cpp pattern.cpp
            pattern_syntax.cpp pre_tokenizer.cpp tokenizer.cpp unicode.cpp)
target_link_libraries(attnrt_text PUBLIC attnrt_support attnrt_tokenizer_schema
                      PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})

# Builds a tokenizer's tables, which only attnc does.
add_library(attnrt_text_compiler STATIC compile_added.cpp compile_model.cpp compile_pieces.cpp
            compile_ranks.cpp compile_steps.cpp compile_tokenizer.cpp tokenizer_class.cpp)
target_link_libraries(attnrt_text_compiler PUBLIC attnrt_text attnrt_json)
attnc_cold_sources(pattern_syntax.cpp)
