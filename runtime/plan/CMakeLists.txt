add_library(attnrt_plan STATIC bus_errors.cpp checksum.cpp extent.cpp fields.cpp file_header.cpp kernel_reader.cpp
            launch_reader.cpp mapped_file.cpp plan.cpp program.cpp program_reader.cpp rank_agreement.cpp)
target_link_libraries(attnrt_plan PRIVATE attnrt_format attnrt_support)
target_link_libraries(attnrt_plan PRIVATE attnrt_json)
attnc_cold_sources(fields.cpp file_header.cpp kernel_reader.cpp launch_reader.cpp mapped_file.cpp plan.cpp
                   program_reader.cpp rank_agreement.cpp)
