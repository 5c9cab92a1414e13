add_executable(attnc-tblgen kernel.cpp main.cpp)
target_include_directories(attnc-tblgen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_options(attnc-tblgen PRIVATE ${ATTNC_MLIR_OPTIMISATION})
target_link_libraries(attnc-tblgen PRIVATE LLVMTableGen LLVMSupport)

# attnc_generate(output flag): writes one file from the kernels' definitions.
function(attnc_generate output flag)
  attnc_tablegen(${PROJECT_SOURCE_DIR}/dialects/attn/AttnOps.td ${output} ${flag} TOOL attnc-tblgen)
endfunction()

# The runtime builds from copies in runtime/generated, and so without MLIR. `generated` renews the
# copies, and a test checks that they are current.
set(fresh ${CMAKE_CURRENT_BINARY_DIR}/runtime)
set(copies ${PROJECT_SOURCE_DIR}/runtime/generated)
file(MAKE_DIRECTORY ${fresh})
add_custom_target(generated)
foreach(file kernels.fbs:schema types.inc:types kernels.inc:structs operands.inc:operands
        field_reads.inc:reads)
  string(REPLACE ":" ";" file ${file})
  list(POP_FRONT file name what)
  attnc_generate(${fresh}/${name} -gen-${what})
  add_custom_command(TARGET generated POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E copy_if_different ${fresh}/${name} ${copies})
  if(ATTNC_BUILD_TESTS)
    add_test(NAME generated_${what}_is_current
             COMMAND ${CMAKE_COMMAND} -E compare_files ${fresh}/${name} ${copies}/${name})
  endif()
endforeach()
add_dependencies(generated attnc_generated)
