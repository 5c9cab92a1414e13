# Installs whatever this configuration builds. Every path inside an installation is relative, so it
# can be moved. The target `products` builds all that is installed, and none of the tests.

add_custom_target(products)

set(tools attnc attn-opt attn-rt attn-serve)

if(SKBUILD) # All goes into the package, whose sources pip copies itself.
  foreach(target attn_rt attnrt_cuda attnrt_mpi ${tools})
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
      install(TARGETS ${target} DESTINATION attn_rt)
      add_dependencies(products ${target})
    endif()
  endforeach()
  install(FILES python/_attn_rt_launcher.py DESTINATION .)
  if(ATTNC_WHEEL_LICENCES) # from scripts/package, which puts the libraries into the wheel
    install(DIRECTORY ${ATTNC_WHEEL_LICENCES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
  return()
endif()

# For the CUDA plug-in, and the libraries that the archive carries.
set(ATTNC_PRIVATE_LIBDIR ${CMAKE_INSTALL_LIBDIR}/attnc)

# relative_path(variable from to), for folders that are absolute or relative to the prefix.
function(relative_path variable from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE path)
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

# install_product(target folder install-option...)
function(install_product target folder)
  relative_path(libraries ${folder} ${ATTNC_PRIVATE_LIBDIR})
  # A run path that is rewritten on installation is padded with empty entries, each of which would
  # make the built tools load libraries from the current folder.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries}
                        INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} ${ARGN} DESTINATION ${folder})
  add_dependencies(products ${target})
endfunction()

foreach(tool IN LISTS tools)
  if(TARGET ${tool})
    install_product(${tool} ${CMAKE_INSTALL_BINDIR} COMPONENT tools)
    # Unlike DT_RUNPATH, DT_RPATH also finds what the carried libraries need.
    target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
  endif()
endforeach()
install(FILES LICENSE TYPE DOC COMPONENT tools)

if(TARGET attnrt_cuda)
  install_product(attnrt_cuda ${ATTNC_PRIVATE_LIBDIR} COMPONENT cuda)
endif()

if(TARGET attnrt_mpi)
  install_product(attnrt_mpi ${ATTNC_PRIVATE_LIBDIR} COMPONENT tools)
endif()

if(TARGET attnrt_c)
  install_product(attnrt_c ${CMAKE_INSTALL_LIBDIR} EXPORT attnrt COMPONENT library)
  install(FILES runtime/include/attnrt.h TYPE INCLUDE COMPONENT library)

  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(attnrt-config-version.cmake COMPATIBILITY AnyNewerVersion)
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/attnrt)
  install(EXPORT attnrt NAMESPACE attnrt:: FILE attnrt-targets.cmake DESTINATION ${folder}
          COMPONENT library)
  install(FILES cmake/attnrt-config.cmake ${PROJECT_BINARY_DIR}/attnrt-config-version.cmake
          DESTINATION ${folder} COMPONENT library)

  set(folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  relative_path(includedir ${folder} ${CMAKE_INSTALL_INCLUDEDIR})
  configure_file(cmake/attnrt.pc.in attnrt.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/attnrt.pc DESTINATION ${folder} COMPONENT library)
endif()

if(TARGET attn_rt)
  set(folder lib/python3/dist-packages/attn_rt)
  install_product(attn_rt ${folder} COMPONENT python)
  install(DIRECTORY python/attn_rt/ DESTINATION ${folder} COMPONENT python
          PATTERN __pycache__ EXCLUDE)
  if(TARGET attnrt_cuda) # the runtime looks for the plug-in beside the extension
    relative_path(libraries ${folder} ${ATTNC_PRIVATE_LIBDIR})
    file(CREATE_LINK ${libraries}/libattnrt-cuda.so ${PROJECT_BINARY_DIR}/python/libattnrt-cuda.so
         SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/python/libattnrt-cuda.so DESTINATION ${folder}
            COMPONENT cuda)
  endif()
  if(TARGET attnc) # and for the compiler
    relative_path(programs ${folder} ${CMAKE_INSTALL_BINDIR})
    file(CREATE_LINK ${programs}/attnc ${PROJECT_BINARY_DIR}/python/attnc SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/python/attnc DESTINATION ${folder} COMPONENT python)
  endif()
endif()

include(Package)
