# Finds MLIR, and declares the targets that use it.

set(ATTNC_MLIR_OPTIMISATION "-O1" CACHE STRING
    "Optimisation level of the code that uses MLIR, which is slow to compile and quick to run")

find_package(${ATTNC_MLIR_PACKAGE})
if(NOT MLIR_FOUND)
  message(FATAL_ERROR
    "The compiler needs MLIR 22, which was not found. On Debian or Ubuntu, install\n"
    "  libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools libzstd-dev\n"
    "Elsewhere, put its prefix on CMAKE_PREFIX_PATH. "
    "To build the runtime alone, pass -DATTNC_BUILD_COMPILER=OFF.")
endif()

# Debian's static MLIR libraries name the shared LLVM, 250 MB that every start would have to load.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^MLIR")
foreach(library IN LISTS imported)
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  if("LLVM" IN_LIST links)
    list(REMOVE_ITEM links LLVM)
    set_target_properties(${library} PROPERTIES
                          INTERFACE_LINK_LIBRARIES "${links};LLVMRemarks;LLVMSupport")
  endif()
endforeach()

# Builds every generated file of the dialects and passes.
add_custom_target(attnc_generated)

# attnc_tablegen(input.td output flags... [TOOL program]): runs mlir-tblgen, or that program, before
# any MLIR-using target compiles. The output is included by its path from the root, as in
# "dialects/plan/ops.h.inc".
function(attnc_tablegen input output)
  cmake_parse_arguments(ARG "" TOOL "" ${ARGN})
  if(NOT ARG_TOOL)
    set(ARG_TOOL mlir-tblgen)
  endif()
  cmake_path(ABSOLUTE_PATH input)
  cmake_path(ABSOLUTE_PATH output BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${ARG_TOOL} ${ARG_UNPARSED_ARGUMENTS} -I${PROJECT_SOURCE_DIR} ${includes} ${input}
            --write-if-changed -o ${output} -d ${output}.d
    DEPENDS ${input} ${ARG_TOOL}
    DEPFILE ${output}.d)
  cmake_path(RELATIVE_PATH output BASE_DIRECTORY ${PROJECT_BINARY_DIR} OUTPUT_VARIABLE name)
  string(MAKE_C_IDENTIFIER "generate_${name}" name)
  add_custom_target(${name} DEPENDS ${output})
  add_dependencies(attnc_generated ${name})
endfunction()

# A precompiled header serves only code compiled with its own flags, so libraries and programs alike
# get these.
function(_attnc_set_mlir_flags target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIE ${ATTNC_MLIR_OPTIMISATION})
  target_include_directories(${target} SYSTEM PUBLIC ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
endfunction()

set(precompiled
    <llvm/ADT/TypeSwitch.h>
    <mlir/Bytecode/BytecodeOpInterface.h>
    <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/IR/BuiltinOps.h>
    <mlir/IR/DialectImplementation.h>
    <mlir/IR/OpImplementation.h>
    <mlir/IR/PatternMatch.h>
    <mlir/IR/Remarks.h>
    <mlir/Interfaces/InferTypeOpInterface.h>
    <mlir/Interfaces/SideEffectInterfaces.h>
    <mlir/Pass/Pass.h>
    <mlir/Pass/PassManager.h>
    <mlir/Transforms/GreedyPatternRewriteDriver.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/mlir_pch.cpp CONTENT "")
add_library(attnc_mlir_pch OBJECT ${PROJECT_BINARY_DIR}/mlir_pch.cpp)
_attnc_set_mlir_flags(attnc_mlir_pch)
target_precompile_headers(attnc_mlir_pch PRIVATE ${precompiled})

# The compiled header holds this checkout's paths. So ccache must not hand it to another checkout,
# and identifies it by a .sum file, which lets checkouts share the objects built with it.
set_target_properties(attnc_mlir_pch PROPERTIES CXX_COMPILER_LAUNCHER "")
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # CMake would name the header's source too, in a form whose path ccache cannot make relative.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
  # An upgraded package may give a system header another time that is still too old for Ninja.
  target_compile_options(attnc_mlir_pch PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()
foreach(extension pch gch)
  file(CONFIGURE
       OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/attnc_mlir_pch.dir/cmake_pch.hxx.${extension}.sum
       CONTENT "${LLVM_PACKAGE_VERSION} ${MLIR_DIR} ${precompiled}")
endforeach()

# attnc_use_mlir(target): lets a library, program or test include MLIR and the generated headers.
function(attnc_use_mlir target)
  _attnc_set_mlir_flags(${target})
  target_precompile_headers(${target} REUSE_FROM attnc_mlir_pch)
  add_dependencies(${target} attnc_generated)
  if(ATTNC_HAS_LLD)
    target_link_options(${target} PUBLIC -fuse-ld=lld)
  endif()
endfunction()

# attnc_add_mlir_library(name SOURCES ... LIBRARIES ...): a static library that uses MLIR. Code
# that loops over weights belongs in an ordinary library, which is fully optimised.
function(attnc_add_mlir_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LIBRARIES} MLIRIR)
  attnc_use_mlir(${name})
endfunction()
