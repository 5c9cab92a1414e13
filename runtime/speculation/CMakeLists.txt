add_library(attnrt_speculation STATIC
  draft_model.cpp lookup.cpp pacer.cpp pass_cost.cpp prediction_layers.cpp side_model.cpp
  speculator.cpp)
target_link_libraries(attnrt_speculation PUBLIC attnrt_engine attnrt_model attnrt_sampling)
attnc_cold_sources(draft_model.cpp pass_cost.cpp prediction_layers.cpp side_model.cpp)
