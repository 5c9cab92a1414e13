add_library(attnrt_scheduling STATIC answer_text.cpp generation.cpp pooler.cpp scheduler.cpp)
target_link_libraries(attnrt_scheduling PUBLIC attnrt_calls attnrt_engine attnrt_grammar attnrt_model attnrt_options attnrt_speculation)
attnc_cold_sources(answer_text.cpp generation.cpp scheduler.cpp)
