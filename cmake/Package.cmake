# CPack's settings for the archive and the Debian package. PackageContents.cmake completes each.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME attnc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The attnc project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler and runtime for language models")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/PackageContents.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "attnc compiles a Hugging Face checkpoint to a plan, which attn-rt runs and
attn-serve serves. The package also has libraries for C and Python.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_ATTNC_LIBDIR ${ATTNC_PRIVATE_LIBDIR})
set(CPACK_ATTNC_DOCDIR ${CMAKE_INSTALL_DOCDIR})
# The Debian packages whose code is compiled into the products, for their licences.
set(CPACK_ATTNC_COMPILED_IN libcli11-dev libflatbuffers-dev libfmt-dev libxxhash-dev
    nlohmann-json3-dev)
get_target_property(CPACK_ATTNC_XGRAMMAR xgrammar SOURCE_FOLDER)
if(TARGET attn-serve)
  find_package(Boost CONFIG QUIET)
  list(APPEND CPACK_ATTNC_COMPILED_IN libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev)
endif()
if(TARGET attnc)
  list(APPEND CPACK_ATTNC_COMPILED_IN libmlir-22-dev llvm-22-dev)
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libedit2) # attn-rt --chat loads it, if it is there
if(TARGET attnc)
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", ca-certificates")
  # attnc --calibrate loads it.
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libopenblas0-pthread | libopenblas0")
endif()
if(TARGET attn_rt)
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", python3-numpy")
  get_target_property(CPACK_ATTNC_NANOBIND attn_rt NANOBIND_DIR)
endif()
if(TARGET attnrt_cuda)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS
      libcublas-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(CPACK_ATTNC_CUDA ${CUDAToolkit_VERSION})
endif()

include(CPack)
