#include "compiler/calibrate/lapack.h"

#include "runtime/support/errors.h"

#include <dlfcn.h>

#include <mutex>

namespace attnc {
namespace {

// The constants of the CBLAS standard.
constexpr int kRowMajor = 101;
constexpr int kAsIs = 111;
constexpr int kTransposed = 112;
constexpr int kLower = 122;
constexpr int kNonUnit = 131;
constexpr int kRight = 142;

/// A build of OpenBLAS without threads may hand one buffer to two callers, so they take turns.
bool takesTurns = false;

std::unique_lock<std::mutex> turn() {
  static std::mutex mutex;
  return takesTurns ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

} // namespace

attnrt::Result<Lapack> Lapack::load() {
  void *library = dlopen("libopenblas.so.0", RTLD_NOW);
  const auto find = [&]<class Function>(Function *&function, const char *name) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
    return function != nullptr;
  };
  Lapack lapack;
  void (*setThreads)(int) = nullptr;
  int (*threading)() = nullptr;
  if (library == nullptr || !find(lapack.gemm_, "cblas_sgemm") ||
      !find(lapack.trsm_, "cblas_strsm") || !find(lapack.potrf_, "spotrf_") ||
      !find(setThreads, "openblas_set_num_threads") || !find(threading, "openblas_get_parallel"))
    return attnrt::fail(
        "--calibrate and --sparse-ffn need OpenBLAS: {}; on Debian or Ubuntu, install "
        "libopenblas0-pthread",
        dlerror());
  setThreads(1);
  takesTurns = threading() == 0;
  return lapack;
}

void Lapack::subtractRowProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b,
                                 Floats c) const {
  const auto held = turn();
  gemm_(kRowMajor, kAsIs, kTransposed, m, n, k, -1, a.data, a.stride, b.data, b.stride, 1, c.data,
        c.stride);
}

void Lapack::addColumnProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b,
                               Floats c) const {
  const auto held = turn();
  gemm_(kRowMajor, kTransposed, kAsIs, m, n, k, 1, a.data, a.stride, b.data, b.stride, 1, c.data,
        c.stride);
}

bool Lapack::cholesky(int64_t n, Floats a) const {
  const auto order = static_cast<int>(n);
  const auto stride = static_cast<int>(a.stride);
  int failedAt = 0;
  const auto held = turn();
  potrf_("U", &order, a.data, &stride, &failedAt); // as seen by columns
  return failedAt == 0;
}

void Lapack::divide(int64_t m, int64_t n, Floats b, Floats l, bool transposed) const {
  const auto held = turn();
  trsm_(kRowMajor, kRight, kLower, transposed ? kTransposed : kAsIs, kNonUnit, m, n, 1, l.data,
        l.stride, b.data, b.stride);
}

} // namespace attnc
