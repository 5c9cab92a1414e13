find_program(FLATC flatc REQUIRED)

# attnc_add_schema(target schema.fbs included...): generates schema_generated.h, with all that it
# includes, for whoever links the target.
function(attnc_add_schema target schema)
  cmake_path(GET schema STEM stem)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${stem}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api --gen-compare --gen-all
            -o ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema} ${ARGN})
  add_library(${target} INTERFACE ${header})
endfunction()
