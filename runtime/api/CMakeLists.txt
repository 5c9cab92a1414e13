set(cold cuda_plugin.cpp engine.cpp follower.cpp placing.cpp plugins.cpp ranks.cpp stream.cpp)
add_library(attnrt STATIC ${cold} engine_thread.cpp)
target_link_libraries(attnrt PRIVATE attnrt_chat attnrt_cpu attnrt_locate attnrt_ranks attnrt_request
                      attnrt_scheduling ${CMAKE_DL_LIBS})
attnc_cold_sources(${cold})
