add_library(attnrt_support STATIC memory.cpp)
if(ATTNC_KERNELS_ONLY)
  return()
endif()

find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
target_sources(attnrt_support PRIVATE files.cpp output_file.cpp temporary_name.cpp utf8.cpp)
target_link_libraries(attnrt_support PRIVATE ${UTF8PROC_LIBRARY})

find_package(nlohmann_json 3.11 REQUIRED)
add_library(attnrt_json STATIC json.cpp json_field.cpp)
target_link_libraries(attnrt_json PUBLIC attnrt_support nlohmann_json::nlohmann_json)
attnc_cold_sources(files.cpp json.cpp json_field.cpp output_file.cpp)
