# Run by CPack on the staged files. The Debian package depends on the shared libraries that they
# need and the archive carries them; both get the licences of the code that they hold.

cmake_policy(VERSION 3.25)

set(root ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
set(licences ${root}/${CPACK_ATTNC_DOCDIR}/third-party)
file(MAKE_DIRECTORY ${licences})

function(add_debian_licence package)
  set(notice /usr/share/doc/${package}/copyright)
  file(COPY_FILE ${notice} ${licences}/${package}.txt)
  # Debian's notices only point to the common licences.
  file(READ ${notice} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common "${text}")
  foreach(licence IN LISTS common)
    cmake_path(GET licence FILENAME name)
    if(EXISTS ${licence})
      file(COPY_FILE ${licence} ${licences}/${name})
    endif()
  endforeach()
endfunction()

function(carry_libraries programs libraries)
  # Every Linux system that can run these has the C and C++ libraries.
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} MODULES ${libraries}
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+)\\.so"
       RESOLVED_DEPENDENCIES_VAR needed)
  file(MAKE_DIRECTORY ${root}/${CPACK_ATTNC_LIBDIR})
  foreach(library IN LISTS needed)
    cmake_path(GET library FILENAME soname)
    file(COPY_FILE ${library} ${root}/${CPACK_ATTNC_LIBDIR}/${soname})
    # dpkg knows a file under /lib or under /usr/lib, though they are one folder.
    string(REGEX REPLACE "^/usr" "" tail ${library})
    execute_process(COMMAND dpkg-query --search *${tail} OUTPUT_VARIABLE owner
                    COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    add_debian_licence(${package})
  endforeach()
endfunction()

function(find_debian_dependencies variable)
  set(scratch ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
  file(WRITE ${scratch}/debian/control "")
  # It finds the package's root, against which $ORIGIN is resolved, by this folder.
  file(MAKE_DIRECTORY ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
  execute_process(COMMAND dpkg-shlibdeps -O ${ARGN} WORKING_DIRECTORY ${scratch}
                  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
  string(REPLACE "shlibs:Depends=" "" found "${found}")
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()

# The plug-ins are not among these: only those who ask for a GPU need cuBLAS and a driver, and only
# those who run mpirun need MPI.
file(GLOB programs ${root}/bin/*)
file(GLOB_RECURSE libraries ${root}/libattnrt.so.1.* ${root}/_native.*.so)
if(CPACK_GENERATOR STREQUAL DEB)
  find_debian_dependencies(CPACK_DEBIAN_PACKAGE_DEPENDS ${programs} ${libraries})
  file(RENAME ${root}/${CPACK_ATTNC_DOCDIR}/LICENSE ${root}/${CPACK_ATTNC_DOCDIR}/copyright)
else()
  carry_libraries("${programs}" "${libraries}")
endif()

foreach(package IN LISTS CPACK_ATTNC_COMPILED_IN)
  add_debian_licence(${package})
endforeach()
file(COPY_FILE ${CPACK_ATTNC_XGRAMMAR}/LICENSE ${licences}/xgrammar.txt)
file(COPY_FILE ${CPACK_ATTNC_XGRAMMAR}/NOTICE ${licences}/xgrammar-notice.txt)
file(COPY_FILE ${CPACK_ATTNC_XGRAMMAR}/3rdparty/dlpack/LICENSE ${licences}/dlpack.txt)
file(READ ${CPACK_ATTNC_XGRAMMAR}/3rdparty/picojson/picojson.h header)
string(REGEX REPLACE "\\*/.*" "*/\n" notice "${header}")
file(WRITE ${licences}/picojson.txt "${notice}")
if(CPACK_ATTNC_NANOBIND)
  file(GLOB licence ${CPACK_ATTNC_NANOBIND}-*.dist-info/licenses/LICENSE)
  file(COPY_FILE "${licence}" ${licences}/nanobind.txt)
  file(READ ${CPACK_ATTNC_NANOBIND}/ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX REPLACE "#ifndef.*" "" notice "${header}")
  file(WRITE ${licences}/robin-map.txt "${notice}")
endif()
if(CPACK_ATTNC_CUDA)
  file(WRITE ${licences}/cuda.txt
       "libattnrt-cuda.so contains the runtime of NVIDIA's CUDA Toolkit ${CPACK_ATTNC_CUDA}, under\n"
       "the toolkit's licence: https://docs.nvidia.com/cuda/eula/\n")
endif()
