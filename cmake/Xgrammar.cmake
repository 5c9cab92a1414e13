# Fetches xgrammar's source, and defines the library `xgrammar`. Its own build would bring Python
# bindings, LTO and front ends that are not used here.

set(version 0.2.9)
set(hash 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(ATTNC_XGRAMMAR_ARCHIVE ${PROJECT_BINARY_DIR}/xgrammar-${version}.tar.gz CACHE FILEPATH
    "xgrammar's source archive from PyPI; pip downloads it if it is not there")
set(source ${PROJECT_BINARY_DIR}/xgrammar-${version})

function(patch file old new)
  file(READ ${source}/cpp/${file} text)
  string(REPLACE "${old}" "${new}" text "${text}")
  file(WRITE ${source}/cpp/${file} "${text}")
endfunction()

function(check_time_in file signature)
  patch(${file} "${signature} {" "${signature} { attnrt::grammar::checkTime();")
endfunction()

if(${CMAKE_CURRENT_LIST_FILE} IS_NEWER_THAN ${source}/ready)
  if(NOT EXISTS ${ATTNC_XGRAMMAR_ARCHIVE})
    set(python ${Python_EXECUTABLE})
    find_program(python python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin NO_CACHE REQUIRED)
    cmake_path(GET ATTNC_XGRAMMAR_ARCHIVE PARENT_PATH folder)
    # With the hash, pip runs nothing from an archive that is not this one.
    file(WRITE ${PROJECT_BINARY_DIR}/xgrammar.txt "xgrammar==${version} --hash=sha256:${hash}\n")
    execute_process(COMMAND ${python} -m pip download --quiet --no-deps
                            --no-binary xgrammar -r ${PROJECT_BINARY_DIR}/xgrammar.txt -d ${folder}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(SHA256 ${ATTNC_XGRAMMAR_ARCHIVE} found)
  if(NOT found STREQUAL hash)
    message(FATAL_ERROR "${ATTNC_XGRAMMAR_ARCHIVE} has the SHA-256 ${found}; expected ${hash}")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${ATTNC_XGRAMMAR_ARCHIVE} DESTINATION ${PROJECT_BINARY_DIR} TOUCH
       PATTERNS */cpp */include */3rdparty/dlpack */3rdparty/picojson */LICENSE */NOTICE)

  # A grammar can make xgrammar work without end, and it has no way to be stopped. So the functions
  # that its long loops pass through are made to look at the clock.
  check_time_in(earley_parser.cc "bool EarleyParser::Advance(const uint8_t ch, bool debug_print)")
  check_time_in(earley_parser.h "void Enqueue(const ParserState& state)")
  check_time_in(fsm.cc "int AddState()")
  check_time_in(fsm.cc "void AddEdge(int from, int to, int32_t min, int32_t max)")
  check_time_in(grammar_builder.cc "AddGrammarExpr(const GrammarExpr& grammar_expr)")
  check_time_in(support/union_find_set.h "int Count(const T& element) const")
  # Each rule had a table of all rules' states. The states' numbers are unique, so one table does.
  patch(earley_parser.cc "flags_cache_[rule_id]" "flags_cache_[0]")
  patch(earley_parser.h "flags_cache_[rule_id]" "flags_cache_[0]")
  # This optional step walks the whole grammar for every mask.
  patch(grammar_compiler.cc "PopulateRepeatInteriorBitsets(grammar, tokenizer_info, &generated_cache);" "")
  # A macro that GBNF lacks, and whose nested groups can overflow the stack.
  patch(grammar_parser.cc [[{"Regex", ]] [[// {"Regex", ]])
  file(TOUCH ${source}/ready)
endif()

set(hot earley_parser grammar_compiler grammar_matcher)
set(cold compiled_grammar fsm fsm_builder grammar grammar_builder grammar_functor grammar_parser
    grammar_printer regex_converter suffix_automata testing tokenizer_info support/recursion_guard)
foreach(files hot cold)
  list(TRANSFORM ${files} REPLACE ".+" "${source}/cpp/\\0.cc")
endforeach()
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -Os)

add_library(xgrammar STATIC ${hot} ${cold})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
                      EXPORT_COMPILE_COMMANDS OFF SOURCE_FOLDER ${source})
target_compile_options(xgrammar PRIVATE -w "SHELL:-include runtime/grammar/time_limit.h")
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0)
target_include_directories(xgrammar SYSTEM PUBLIC ${source}/include ${source}/3rdparty/picojson
                           ${source}/3rdparty/dlpack/include)
