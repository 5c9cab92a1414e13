find_package(CLI11 REQUIRED)

# Only its header: line_editor.cpp loads the library when a conversation needs it.
find_path(LIBEDIT_INCLUDE_DIR histedit.h REQUIRED)

add_executable(attn-rt
  batch.cpp batch_file.cpp batch_request.cpp bench.cpp converse.cpp embed.cpp evaluate.cpp
  files.cpp generate.cpp inspect.cpp interrupt.cpp line_editor.cpp main.cpp message_reader.cpp
  npy_file.cpp options.cpp profile.cpp input_origin.cpp prompt.cpp reports_json.cpp reports_text.cpp session.cpp
  standard_input.cpp tensor_dump.cpp)
target_include_directories(attn-rt SYSTEM PRIVATE ${LIBEDIT_INCLUDE_DIR})
target_link_libraries(attn-rt PRIVATE attnrt attnrt_options attnrt_tool CLI11::CLI11 ${CMAKE_DL_LIBS})
# Little here is hot, and their libraries' templates are large.
target_compile_options(attn-rt PRIVATE $<$<CONFIG:Release>:-Oz>)
set_source_files_properties(evaluate.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
if(ATTNC_HAS_LLD) # much of the kernels' code is the same in several instruction sets
  target_link_options(attn-rt PRIVATE -fuse-ld=lld LINKER:--icf=all LINKER:-O2)
endif()
