#pragma once

#include "attnrt/model.h"
#include "runtime/sampling/sampler.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace attnrt {

class Constraint;

namespace grammar {

/// Of processor time, to turn a request's schemas into a grammar and compile that.
inline constexpr double kCompileSeconds = 2;

/// Grammars in EBNF, each with a rule named root. The text is a match of `prefix`, and then of one
/// of `choices`, which is a match of its grammars in turn. An empty grammar that leads up to
/// another is passed over.
struct Sources {
  std::string prefix;
  std::vector<std::vector<std::string>> choices;
  /// The only special tokens that the text may have. They match as their spelling.
  std::vector<int32_t> specialIds;
};

/// Compiles grammars for one model's tokens. Any number of threads may share one.
class Compiler {
public:
  /// The model has a tokenizer, whose tokens are read on first use.
  explicit Compiler(Model model);

  /// Reads them now.
  void prepare() const;
  /// Throws OutOfTime if the thread's TimeLimit passes.
  Result<std::shared_ptr<const Constraint>> compile(const Sources &sources) const;

  struct Vocabulary;

private:
  std::shared_ptr<Vocabulary> vocabulary_;
};

/// One answer's way through a constraint.
class Matcher {
public:
  /// The stop ids are drawn only where the grammar may end.
  static Result<std::unique_ptr<Matcher>> create(std::shared_ptr<const Constraint> constraint,
                                                 const ModelInfo &model,
                                                 std::span<const int32_t> stopIds);
  virtual ~Matcher() = default;

  /// Draws a token that the grammar allows, and moves past it. It fails if there is none, or if the
  /// grammar takes more than its share of the engine's time.
  virtual Result<int32_t> draw(Sampler &sampler, std::span<const float> logits,
                               const SamplingState &state) = 0;
  /// Whether the text matches, and no longer one would.
  virtual bool isExhausted() const = 0;

  /// The tokens of the text that has to come next.
  struct Forced {
    std::span<const int32_t> tokens;
    /// The first so many will be drawn. The others may give way to a token that reaches further.
    size_t certain = 0;
  };
  virtual Forced forced() const = 0;
};

} // namespace grammar
} // namespace attnrt
