attnc_add_test(api_test SOURCES answer_test.cpp cores_test.cpp engine_test.cpp integrity_test.cpp
               reuse_test.cpp sampling_test.cpp speculation_test.cpp speculator_test.cpp
               LIBRARIES attnrt attnrt_test_support attnrt_text_compiler)
