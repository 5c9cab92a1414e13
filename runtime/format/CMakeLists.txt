include(FlatBuffersSchema)
attnc_add_schema(attnrt_plan_schema plan.fbs selection.fbs ${PROJECT_SOURCE_DIR}/runtime/generated/kernels.fbs)

add_library(attnrt_format STATIC packed_rows.cpp panels.cpp)
target_link_libraries(attnrt_format PUBLIC attnrt_plan_schema)
