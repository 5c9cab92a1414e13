attnc_add_fuzzer(fuzz_calls SOURCES fuzz_calls.cpp LIBRARIES attnrt_calls attnrt_json)
