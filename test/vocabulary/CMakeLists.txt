if(NOT ATTNC_BUILD_COMPILER)
  return()
endif()

attnc_add_test(vocabulary_test SOURCES vocabulary_test.cpp LIBRARIES attnc_checkpoint_text)
attnc_add_fuzzer(fuzz_vocabulary SOURCES fuzz_vocabulary.cpp LIBRARIES attnc_vocabulary)
