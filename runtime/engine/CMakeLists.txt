set(cold cost.cpp device_backend.cpp device_weights.cpp division.cpp non_finite.cpp placement.cpp
         prefix_cache.cpp split.cpp)
add_library(attnrt_engine STATIC ${cold} executor.cpp kv_cache.cpp page_pool.cpp weight_checker.cpp
            workspace.cpp)
target_link_libraries(attnrt_engine PUBLIC attnrt_machine attnrt_plan attnrt_support)
attnc_cold_sources(${cold})
