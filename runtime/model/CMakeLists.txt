add_library(attnrt_model STATIC model.cpp)
target_link_libraries(attnrt_model PUBLIC attnrt_plan attnrt_text PRIVATE attnrt_options)
set_source_files_properties(model.cpp PROPERTIES COMPILE_DEFINITIONS ATTNRT_VERSION="${PROJECT_VERSION}")
attnc_cold_sources(model.cpp)
