add_library(attnrt_machine STATIC cores.cpp system_memory.cpp)
attnc_cold_sources(cores.cpp system_memory.cpp)
