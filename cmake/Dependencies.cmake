# Names all that the runtime lacks at once, before a find_package stops at the first.

if(ATTNC_KERNELS_ONLY)
  return()
endif()

# The compiler's, which pip also looks for.
set(ATTNC_MLIR_PACKAGE MLIR 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22 /usr/lib64/llvm22 /usr/lib/llvm22)
set(ATTNC_CURL_VERSION 7.85)

set(missing)
find_program(FLATC flatc)
if(NOT FLATC)
  list(APPEND missing flatbuffers-compiler)
endif()

set(headers flatbuffers/flatbuffers.h fmt/core.h nlohmann/json.hpp pcre2.h utf8proc.h xxhash.h)
set(packages libflatbuffers-dev libfmt-dev nlohmann-json3-dev libpcre2-dev libutf8proc-dev
    libxxhash-dev)
foreach(header package IN ZIP_LISTS headers packages)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    list(APPEND missing ${package})
  endif()
endforeach()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR
    "The runtime needs packages that are not installed. On Debian or Ubuntu, run\n"
    "  sudo apt-get install ${missing}\n"
    "Elsewhere, install the same libraries with their headers.")
endif()
