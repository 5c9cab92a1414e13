add_library(attnrt_ranks STATIC step_relay.cpp)
target_link_libraries(attnrt_ranks PUBLIC attnrt_engine)
attnc_cold_sources(step_relay.cpp)
