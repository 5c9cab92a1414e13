add_library(attnrt_support STATIC files.cpp memory.cpp output_file.cpp temporary_name.cpp utf8.cpp)

find_package(nlohmann_json 3.11 REQUIRED)
add_library(attnrt_json STATIC json.cpp json_field.cpp)
target_link_libraries(attnrt_json PUBLIC attnrt_support nlohmann_json::nlohmann_json)
