add_library(attnc_checkpoint STATIC checkpoint.cpp expert_names.cpp file_list.cpp fp8.cpp
                                    row_source.cpp safetensors.cpp tensor_file.cpp turned_rows.cpp)
target_link_libraries(attnc_checkpoint PUBLIC attnc_support attnrt_format)
target_sources(attnc_checkpoint PRIVATE mxfp4.cpp packed_format.cpp packed_integers.cpp
                                        packed_tensors.cpp integer_rows.cpp short_names.cpp)

add_library(attnc_checkpoint_text STATIC pooling.cpp text.cpp)
target_link_libraries(attnc_checkpoint_text PUBLIC attnc_support attnrt_format attnrt_text_compiler
                      PRIVATE attnc_vocabulary attnrt_options)
