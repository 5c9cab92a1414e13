add_library(attnrt_engine STATIC cost.cpp device_backend.cpp device_weights.cpp executor.cpp kv_cache.cpp non_finite.cpp page_pool.cpp
            prefix_cache.cpp split.cpp weight_checker.cpp workspace.cpp)
target_link_libraries(attnrt_engine PUBLIC attnrt_machine attnrt_plan attnrt_support)
attnc_cold_sources(cost.cpp device_backend.cpp device_weights.cpp non_finite.cpp prefix_cache.cpp
                   split.cpp)
