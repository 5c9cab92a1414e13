attnc_add_test(engine_test SOURCES cache_test.cpp executor_test.cpp prefix_test.cpp state_test.cpp
               LIBRARIES attnrt_engine attnrt_cpu attnrt_test_support)
# Lets a test count the calls of operator new.
target_link_options(engine_test PRIVATE LINKER:--wrap=_Znwm)
