attnc_add_test(jinja_test SOURCES parity_test.cpp template_test.cpp
               LIBRARIES attnrt_jinja attnrt_json)
