# shellcheck shell=bash
# Sourced by the scripts: installs what is missing, and builds. Leaves the shell in the root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/attnc
toolchain=$cache/toolchain
# shellcheck disable=SC2034 # for the scripts
model=${ATTNC_MODEL:-models/SmolLM2-135M-Instruct} model_name=HuggingFaceTB/SmolLM2-135M-Instruct
build_packages=(
  cmake ninja-build ccache clang-22 libclang-rt-22-dev lld-22 python3 python3-dev pkgconf
  libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools libzstd-dev zlib1g-dev
  flatbuffers-compiler libflatbuffers-dev libxxhash-dev libpcre2-dev libutf8proc-dev libedit-dev
  libcli11-dev libfmt-dev nlohmann-json3-dev libboost-dev libbrotli-dev
  libcurl4-openssl-dev libssl-dev libprotozero-dev ca-certificates
  libgtest-dev libgmock-dev libboost-context-dev libopenblas0-pthread
)
# These work only in their proper place. Without them there is no MPI plug-in.
mpi_packages=(libopenmpi-dev openmpi-bin libhwloc-dev iproute2)

step() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
is_debian() { grep -qsx ID=debian /etc/os-release; }

# Prints the comment at the top of the running script if its first argument asks for help.
help_if_asked() {
  [[ ${1:-} == -h || ${1:-} == --help ]] || return 0
  sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}"
  exit 0
}

missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      echo "$package"
  done
}

can_be_root() {
  ((EUID == 0)) || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }
}

apt_install() {
  step "Installing $*"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # One broken source fails the update, though the rest may have all that is needed.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "$@" </dev/null >&2 ||
    die "could not install $*. LLVM 22 is in Debian 12's security archive; is that in apt's sources?"
}

# Unpacks packages and all that they depend on into $toolchain, which needs no privileges.
unpack_packages() {
  local state=$toolchain/.apt package link
  local apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$state/status"
    -o "Dir::Cache=$state" -o "Dir::Etc::parts=$state/none" -o Debug::NoLocking=1)
  mkdir -p "$state"/{lists/partial,archives/partial,unpacked,none}
  touch "$state/status"
  step "Without root or sudo, so unpacking into $toolchain: $*"
  # Of the system's settings, only those for downloading apply: its hooks need root.
  apt-config dump Acquire >"$state/apt.conf"
  APT_CONFIG=$state/apt.conf "${apt[@]}" update || true
  APT_CONFIG=$state/apt.conf "${apt[@]}" install -y --download-only --no-install-recommends "$@" ||
    die "could not download the packages. Ask an administrator to run: apt-get install $*"
  for package in "$state"/archives/*.deb; do
    [[ -e $state/unpacked/${package##*/} ]] && continue
    dpkg-deb -x "$package" "$toolchain"
    touch "$state/unpacked/${package##*/}"
  done
  find "$toolchain" -type l -lname '/*' ! -lname "$toolchain/*" | while read -r link; do
    ln -sfn "$toolchain$(readlink "$link")" "$link"
  done
  # LLVM's CMake files and lit name system paths too.
  find "$toolchain" -type f \( -name LLVMExports.cmake -o -path '*/bin/lit' \) -exec sed -i -E \
    -e "s|([\";])/usr/lib/|\1$toolchain/usr/lib/|g" -e '1s|^#!.*|#!/usr/bin/env python3|' {} +
  for package; do touch "$state/unpacked/$package"; done
}

# The system's own programs and libraries stay first.
use_toolchain() {
  [[ $PATH != *$toolchain* ]] || return 0
  local libraries
  libraries=lib/$(uname -m)-linux-gnu
  export PATH=$PATH:$toolchain/usr/bin
  LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/$libraries:/usr/$libraries
  export LD_LIBRARY_PATH+=:$toolchain/$libraries:$toolchain/usr/$libraries
  LD_LIBRARY_PATH+=:$toolchain/usr/$libraries/openblas-pthread # Installing would link to it.
  if [[ ! -e /etc/ssl/certs/ca-certificates.crt && -d $toolchain/usr/share/ca-certificates ]]; then
    cat "$toolchain"/usr/share/ca-certificates/*/*.crt >"$toolchain/certificates.crt"
    export SSL_CERT_FILE=${SSL_CERT_FILE:-$toolchain/certificates.crt}
  fi
}

# need_packages PACKAGE...: on Debian, installs the missing ones, or else unpacks them all.
need_packages() {
  local missing
  is_debian || return 0
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if can_be_root; then
    apt_install "${missing[@]}"
  else
    (cd "$toolchain/.apt/unpacked" && ls "$@") &>/dev/null || unpack_packages "$@"
    use_toolchain
  fi
}

# need_installed_packages PACKAGE...: for those that work only in their proper place.
need_installed_packages() {
  is_debian && [[ -n $(missing_packages "$@") ]] || return 0
  can_be_root || die "ask an administrator to run: apt-get install $(missing_packages "$@" | xargs)"
  need_packages "$@"
}

# need_program PROGRAM PACKAGE
need_program() {
  have "$1" || need_packages "$2"
  have "$1" || die "$1 is needed; install your system's equivalent of Debian's $2"
}

# need_python REQUIREMENTS [VENV]: puts the tools pinned in scripts/requirements first on PATH.
need_python() {
  local requirements=scripts/requirements/$1.txt venv=$PWD/${2:-.venv} pip=(-m pip)
  need_program python3 python3
  if ! cmp -s "$requirements" "$venv/$1.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "Python 3.11 is needed"
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    step "Installing $requirements into $venv"
    if compgen -G "$toolchain/usr/share/python-wheels/pip-*.whl" >/dev/null; then
      python3 -m venv --without-pip "$venv" # an unpacked ensurepip cannot find its wheel
      pip=("$(compgen -G "$toolchain/usr/share/python-wheels/pip-*.whl" | tail -n 1)/pip")
    else
      python3 -m venv "$venv"
    fi
    "$venv/bin/python" "${pip[@]}" install -q --disable-pip-version-check -r "$requirements" >&2
    cp "$requirements" "$venv/$1.txt"
  fi
  export PATH=$venv/bin:$PATH
}

need_build_tools() {
  need_packages "${build_packages[@]}"
  if is_debian && [[ -n $(missing_packages "${mpi_packages[@]}") ]] && can_be_root; then
    need_packages "${mpi_packages[@]}"
  fi
  have cmake && have ninja && have flatc && return
  die "this system needs a C++20 compiler (clang 22 with compiler-rt, or g++ 12), CMake 3.25, Ninja,
Python 3.11, and the development packages of MLIR and LLVM 22 (with lit and FileCheck), zstd, zlib,
libcurl, OpenSSL, protozero, FlatBuffers (with flatc), xxHash, PCRE2, utf8proc, CLI11, Brotli, libedit, fmt, nlohmann/json,
Boost (Beast and Context), OpenBLAS and GoogleTest. Debian calls them:
  ${build_packages[*]}"
}

# build PRESET [TARGET...]
build() {
  local preset=$1 options=(${ATTNC_WERROR:+"-DATTNC_WERROR=$ATTNC_WERROR"})
  shift
  need_build_tools
  need_python pip # CMake fetches xgrammar with it
  if is_debian && [[ -n $(missing_packages "${build_packages[@]}") ]]; then
    # The run path lets the tools and libraries load without these scripts.
    options+=("-DCMAKE_SYSROOT=$toolchain"
      "-DCMAKE_"{EXE,SHARED,MODULE}"_LINKER_FLAGS=-Wl,-rpath,$toolchain/usr/lib/$(uname -m)-linux-gnu")
  elif ! have clang++-22 && [[ $preset == release ]]; then
    options+=("-DCMAKE_C_COMPILER=${CC:-cc}" "-DCMAKE_CXX_COMPILER=${CXX:-c++}")
  fi
  step "Building $preset"
  cmake --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    ${1:+--target "$@"} >&2
}
