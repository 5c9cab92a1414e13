add_library(attnrt_chat STATIC chat.cpp dialogue.cpp fit_calls.cpp fit_turns.cpp habits.cpp
            prompter.cpp)
target_link_libraries(attnrt_chat PRIVATE attnrt_calls attnrt_jinja attnrt_json attnrt_model)
# This runs once for each request, so small code is worth more here than fast code.
target_compile_options(attnrt_chat PRIVATE $<$<CONFIG:Release>:-Os>)
