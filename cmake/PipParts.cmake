# pip builds the Python module, and those of the tools whose libraries are installed.

find_package(CLI11 QUIET)
find_path(LIBEDIT_INCLUDE_DIR histedit.h)
if(NOT CLI11_FOUND OR NOT LIBEDIT_INCLUDE_DIR)
  message(WARNING "The tools are left out: they need libcli11-dev and libedit-dev")
  set(ATTNC_BUILD_TOOLS OFF)
  set(ATTNC_BUILD_COMPILER OFF)
endif()

if(ATTNC_BUILD_COMPILER)
  find_package(CURL ${ATTNC_CURL_VERSION} QUIET)
  find_package(OpenSSL QUIET COMPONENTS Crypto)
  find_package(${ATTNC_MLIR_PACKAGE})
  if(NOT MLIR_FOUND OR NOT CURL_FOUND OR NOT OpenSSL_FOUND)
    message(WARNING "attnc is left out, so this installation runs plans but cannot make them. It "
                    "needs MLIR 22, libcurl and OpenSSL: libmlir-22-dev mlir-22-tools llvm-22-dev "
                    "llvm-22-tools libzstd-dev libcurl4-openssl-dev libssl-dev libprotozero-dev")
    set(ATTNC_BUILD_COMPILER OFF)
  endif()
endif()
