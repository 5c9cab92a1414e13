#include "tools/common/flags.h"

#include "attnrt/version.h"
#include "runtime/api/ranks.h"
#include "runtime/locate/locate.h"
#include "tools/common/compiler.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace attnrt::tool {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

ExitStatus printAndFinish(std::string_view text) {
  const Status written = writeResult(text);
  if (!written)
    reportError(written.error().message);
  return written ? kDone : kFailed;
}

} // namespace

void refuse(const std::string &message) { throw CLI::ValidationError(message); }

std::vector<int32_t> parseList(std::string_view flag, std::string_view text, int32_t least,
                               int32_t most) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']'))
    text = text.substr(1, text.size() - 2);
  std::vector<int32_t> values;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    values.push_back(parseNumber(flag, trim(text.substr(begin, end - begin)), least, most));
    begin = end + 1;
  }
  return values;
}

Flags::Flags(const char *description, const char *examples)
    : app_(std::make_unique<CLI::App>(description, kToolName)) {
  app_->footer(examples);
  app_->allow_extras(); // its own refusal lists them backwards
  app_->get_formatter()->column_width(32);
  app_->set_version_flag("--version", fmt::format("{} {}", kToolName, version()));
}

Flags::~Flags() = default;

std::optional<ExitStatus> Flags::parse(int argc, const char *const *argv) {
  try {
    app_->parse(argc, argv);
    if (const std::vector<std::string> unknown = app_->remaining(); !unknown.empty())
      refuse(fmt::format("these arguments were not expected: {}", fmt::join(unknown, " ")));
    check();
    checkCompilerFlags();
    return std::nullopt;
  } catch (const CLI::CallForHelp &) {
    return printAndFinish(help());
  } catch (const CLI::CallForVersion &version) {
    return printAndFinish(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError &error) {
    reportError(error.what());
    writeNote(fmt::format("Run {} --help for the flags, with examples.\n", kToolName));
    return kWrongUsage;
  }
}

std::string Flags::help() { return app_->help(); }

void Flags::startGroup(const char *heading) { app_->option_defaults()->group(heading); }

void Flags::addPlan(std::string &path) {
  plan_ = &path;
  app_->add_option("PLAN", path,
                   "A plan; or a checkpoint, a GGUF file or a name on the Hugging Face hub, to be "
                   "compiled once")
      ->type_name("")
      ->required();
}

void Flags::addReferencePlan(const char *flag, std::string &path, const char *help) {
  referencePlan_ = &path;
  addPath(flag, "OTHER", path, help);
}

void Flags::addCompilerFlags() {
  startGroup("For a PLAN that is not compiled yet (attnc --list-cache shows those that are kept)");
  const auto pass = [&](const std::string &flag, const char *type, std::vector<std::string> &words,
                        const char *help) {
    addValue(flag, type, help, [flag, &words](const std::string &value) {
      if (value.empty())
        refuse(fmt::format("{}: expected a value, found an empty argument", flag));
      words.push_back(flag + "=" + value);
    });
  };
  pass("--weight-type", "T", typeFlags_,
       "The type of the matrices, such as q8 or q4 (default: the checkpoint's)");
  pass("--kv-type", "T", typeFlags_, "The type of the KV cache, such as q8 (default: f16)");
  pass("--revision", "REV", revisionFlags_, "A name's branch, tag or commit (default: main)");
}

void Flags::checkCompilerFlags() const {
  // A file that is missing is the greater mistake, which is reported later.
  if (needsCompiling(*plan_) || access(plan_->c_str(), F_OK) != 0)
    return;
  const auto &unused =
      typeFlags_.empty() || needsCompiling(engine_->draft) ? revisionFlags_ : typeFlags_;
  if (!unused.empty())
    refuse(fmt::format("{}: {} is a plan, which is compiled already; leave the flag out, or give "
                       "the checkpoint",
                       unused.front().substr(0, unused.front().find('=')), *plan_));
}

std::optional<ExitStatus> Flags::compileModels() {
  std::vector<std::string> planFlags = typeFlags_;
  planFlags.insert(planFlags.end(), revisionFlags_.begin(), revisionFlags_.end());
  const Ranks *ranks = Ranks::current();
  if (ranks != nullptr)
    planFlags.push_back(fmt::format("--ranks={}", ranks->world().ranks()));
  const bool leads = !isFollower();
  const std::pair<std::string *, std::vector<std::string>> models[] = {
      {plan_, planFlags},
      {leads ? &engine_->draft : nullptr, typeFlags_},
      {leads ? referencePlan_ : nullptr, {}}};
  for (auto [model, flags] : models) {
    if (model == nullptr || !needsCompiling(*model))
      continue;
    if (engine_->threads > 0)
      flags.push_back(fmt::format("--threads={}", engine_->threads));
    const std::variant<std::string, ExitStatus> outcome = compileOnce(*model, flags);
    if (const auto *status = std::get_if<ExitStatus>(&outcome))
      return *status;
    *model = std::get<std::string>(outcome);
  }
  return std::nullopt;
}

std::optional<ExitStatus> Flags::prepareModels() {
  Ranks *ranks = Ranks::current();
  if (const std::optional<ExitStatus> status = compileModels(); status || ranks == nullptr)
    return status;
  if (const Status adopted = ranks->adopt(*plan_); !adopted) {
    reportError(adopted.error().message);
    return kFailed;
  }
  if (!isFollower())
    return std::nullopt;
  // Rank 0 decides when to stop.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  return ranks->follow(*engine_) ? kDone : kFailed;
}

CLI::Option *Flags::addValue(const std::string &names, const char *type, const std::string &help,
                             const Setter &set) {
  const auto takeAll = [set](const CLI::results_t &values) {
    std::for_each(values.begin(), values.end(), set);
    return true;
  };
  return app_->add_option(names, takeAll, help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

CLI::Option *Flags::addPath(const char *flag, const char *type, std::string &target,
                            const char *help) {
  return addValue(flag, type, help, [flag, &target](const std::string &path) {
    if (path.empty())
      refuse(fmt::format("{}: expected a path, found an empty argument", flag));
    target = path;
  });
}

void Flags::addSwitch(const char *flag, bool &target, const char *help) {
  app_->add_flag(flag, target, help);
}

CLI::Option *Flags::addGibibytes(const char *flag, int64_t &bytes, const char *help) {
  return addValue(flag, "GIB", help, [flag, &bytes](const std::string &text) {
    bytes = static_cast<int64_t>(parseNumber(flag, text, 1e-9, 1e6) * (1 << 30));
  });
}

void Flags::addEngineFlags(EngineOptions &engine) {
  engine_ = &engine;
  addCompilerFlags();
  startGroup(kEngineGroup);
  addNumber<int64_t>("-c,--context", engine.context, 1, kMaxContext,
                     "The most tokens in a sequence (default: the model's, or on a GPU what leaves "
                     "room for the weights)");
  addNumber("-t,--threads", engine.threads, 1, kMaxEngineThreads,
            "Default: the physical cores that this process may use");
  addNumber<int64_t>("--chunk", engine.chunk, 1, kMaxChunk,
                     "The most tokens in one step (default: 256; more with many experts or a GPU)");
  addGibibytes("--cache-memory", engine.cacheBytes,
               "The KV cache's limit (default: from the available memory)");
  CLI::Option *prefixMemory =
      addGibibytes("--prefix-memory", engine.prefixCacheBytes,
                   "How much of it finished requests may keep for reuse (default: all of "
                   "--cache-memory, or a quarter of its default)");
  app_->add_flag_callback(
          "--no-prefix-reuse", [&] { engine.prefixReuse = false; },
          "Run every prompt in full, even if an earlier one began the same way")
      ->excludes(prefixMemory);
  CLI::Option *draft =
      addPath("--draft", "PLAN", engine.draft,
              "A smaller model with the same vocabulary, to guess tokens ahead; it changes none");
  app_->add_flag_callback(
          "--no-speculation", [&] { engine.speculation = false; },
          "Decode one token a step, without guessing ahead")
      ->excludes(draft);
  addValue("--device", "NAME", "cpu (the default), cuda or cuda:N",
           [&](const std::string &name) { engine.device = name; });
  addGibibytes("--vram-budget", engine.vramBytes,
               "The most of the GPU's memory to use; what does not fit runs on the CPU (default: "
               "what is free)");
  addValue("--isa", "NAME",
           fmt::format("The kernels' instruction set: {} (default: the first)",
                       fmt::join(instructionSets(), ", ")),
           [&](const std::string &name) { engine.instructionSet = name; });
}

} // namespace attnrt::tool
