#pragma once

#include <llvm/TableGen/Record.h>

#include <string>
#include <vector>

// The definitions of dialects/attn, whose members KernelBase.td explains.
namespace attnc::generator {

struct Field {
  const llvm::Record *record = nullptr;
  /// In the runtime's struct, such as "norm.gain", and the type of that path's first part.
  std::string member;
  std::string memberType;

  std::string text(llvm::StringRef name) const { return record->getValueAsString(name).str(); }
  bool flag(llvm::StringRef name) const { return record->getValueAsBit(name); }
  int64_t id() const { return record->getValueAsInt("id"); }

  /// One of its pieces of C++, with $get replaced.
  std::string code(llvm::StringRef name) const;
};

/// An op that has a kernel.
struct KernelOp {
  const llvm::Record *record = nullptr;
  std::string kernelName;
  /// As listed.
  std::vector<Field> fields;

  /// Those that a plan holds: as listed, but first those whose `flag` is `first`.
  std::vector<Field> stored(llvm::StringRef flag, bool first) const;
  std::vector<Field> storedById() const;
};

/// "norm_gain" becomes "normGain", or "NormGain".
std::string camelCase(llvm::StringRef name, bool capitalise = false);

/// In the order of their kernels' ids. Stops the program if ids have gaps or are used twice.
std::vector<KernelOp> readOps(const llvm::RecordKeeper &records);

/// The first op of each kernel.
std::vector<KernelOp> readKernels(const llvm::RecordKeeper &records);

} // namespace attnc::generator
