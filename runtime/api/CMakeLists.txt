add_library(attnrt STATIC cuda_plugin.cpp engine.cpp engine_thread.cpp placing.cpp stream.cpp)
target_link_libraries(attnrt PRIVATE attnrt_chat attnrt_cpu attnrt_locate attnrt_request attnrt_scheduling ${CMAKE_DL_LIBS})
attnc_cold_sources(cuda_plugin.cpp engine.cpp placing.cpp stream.cpp)
