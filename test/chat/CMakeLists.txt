attnc_add_test(chat_test SOURCES chat_test.cpp
               LIBRARIES attnrt_chat attnrt_jinja attnrt_text_compiler)

attnc_add_fuzzer(fuzz_template SOURCES fuzz_template.cpp LIBRARIES attnrt_chat attnrt_json)
