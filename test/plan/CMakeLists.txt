add_library(attnrt_plan_exercise STATIC exercise.cpp)
target_link_libraries(attnrt_plan_exercise PUBLIC attnrt_test_support attnrt_engine attnrt_cpu)
target_compile_definitions(attnrt_plan_exercise
                           PRIVATE ATTNC_FIXTURES="${PROJECT_SOURCE_DIR}/test/fixtures")

attnc_add_test(plan_test SOURCES checksum_test.cpp compatibility_test.cpp file_test.cpp gate_verifier_test.cpp
               latent_verifier_test.cpp
               pool_verifier_test.cpp rank_verifier_test.cpp recurrent_verifier_test.cpp verifier_test.cpp
               LIBRARIES attnrt_plan_exercise)
attnc_add_fuzzer(fuzz_plan SOURCES fuzz_plan.cpp LIBRARIES attnrt_plan_exercise)
target_compile_options(plan_test PRIVATE -O0) # optimising its many small cases takes minutes
