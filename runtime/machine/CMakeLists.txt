add_library(attnrt_machine STATIC cores.cpp system_memory.cpp)
