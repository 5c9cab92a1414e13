#include "compiler/driver/command_line.h"

#include "compiler/frontend/limits.h"
#include "compiler/support/console.h"
#include "compiler/support/paths.h"
#include "runtime/plan/limits.h"
#include "runtime/support/errors.h"

#include <CLI/CLI.hpp>

#include <charconv>
#include <cmath>

namespace attnc {

using attnrt::CacheType;
using attnrt::fail;
using attnrt::Override;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;

namespace {

constexpr int64_t kMaxThreads = 1024;
constexpr size_t kMaxAdapters = 7;

constexpr struct {
  const char *flag;
  Command command;
  const char *help;
} kCommands[] = {
    {"--cache", Command::CompileOnce,
     "Keep the plan in your cache, unless it is there, and print its path"},
    {"--download", Command::Download, "Only download a model by name, and print its folder"},
    {"--list-cache", Command::ListCache, "List the plans in your cache"},
    {"--clear-cache", Command::ClearCache, "Delete them all, or only MODEL's"}};

constexpr const char *kFooter = R"(
MoBA's keys, with their defaults:
  block_size=128, top_k=16, decode_top_k=<top_k>, share=group, keep_first=1, keep_recent=2,
  dense_below=0, decode_dense_below=<dense_below>, dense_layers=[], gate=<none>

The sketch's keys, with their defaults:
  keys=512, prefill_keys=<keys>, one_in=32 (0 if keys is given), dense_below=2048,
  prefill_dense_below=<where it pays>, bits=2, keep_first=4, keep_recent=32, dense_layers=[0]

The keys of --sparse-ffn, with their defaults:
  for ReLU, rank=<an eighth of hidden_size> and recall=0.98; otherwise keep=0.5;
  text=<what the model writes>, tokens=<4096, or 8 times the rank>

Examples:
  attnc HuggingFaceTB/SmolLM2-135M-Instruct -o plan.bin
  attnc HuggingFaceTB/SmolLM2-135M-Instruct --update --download
  attnc model-Q4_K_M.gguf -o plan.bin
  attnc model/config.json --weight-type q4 --kv-type q8 -o plan.bin
  attnc model --moba top_k=32,dense_layers=[0,-1] --explain -o plan.bin
  attnc config.json --random-weights --set num_hidden_layers=4 -o bench.bin
  attnc model -O0 --emit attn -o model.mlir && attnc model.mlir --checkpoint model -o plan.bin)";

/// Adds an option that takes one of some words.
template <class T>
void addChoice(CLI::App &app, const std::string &flag, T &target,
               const std::vector<std::pair<std::string, T>> &choices,
               const std::string &description) {
  std::string words;
  for (const auto &choice : choices)
    words += (words.empty() ? "" : "|") + choice.first;
  const auto choose = [&target, choices, flag, words](const std::string &word) {
    const auto found = std::ranges::find(choices, word, &std::pair<std::string, T>::first);
    if (found == choices.end())
      throw CLI::ValidationError(fmt::format("{} is '{}'; expected {}", flag, word, words));
    target = found->second;
  };
  app.add_option_function<std::string>(flag, choose, description)->option_text(words);
}

Result<Override> parseAssignment(const std::string &flag, const std::string &text) {
  const size_t equals = text.find('=');
  Override change = {flag, CLI::detail::trim_copy(text.substr(0, equals))};
  if (equals != std::string::npos)
    change.value = CLI::detail::trim_copy(text.substr(equals + 1));
  if (change.key.empty() || change.value.empty())
    return fail("{} has '{}'; expected KEY=VALUE", flag, text);
  return change;
}

Result<int64_t> parseCount(const char *flag, const std::string &text, int64_t most) {
  int64_t count = 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most)
    return fail("{} is '{}'; expected an integer from 1 to {}", flag, text, most);
  return count;
}

/// For a flag that turns on the config's object of its name, and sets keys in it. A piece between
/// commas that has no '=' continues a list, whose brackets are optional.
Status addObjectOverrides(const std::string &name, const std::string &text,
                          std::vector<Override> &overrides) {
  overrides.push_back({"--" + name, name, "true"});
  std::vector<std::string> assignments;
  for (const std::string &piece : CLI::detail::split(text, ',')) {
    if (!assignments.empty() && piece.find('=') == std::string::npos)
      assignments.back() += "," + piece;
    else if (!piece.empty())
      assignments.push_back(piece);
  }
  for (const std::string &assignment : assignments) {
    ATTN_ASSIGN(Override change, parseAssignment("--" + name, assignment));
    if (change.key == "dense_layers" && !change.value.starts_with('[') && change.value != "null")
      change.value = "[" + change.value + "]";
    change.key = name + "." + change.key;
    overrides.push_back(std::move(change));
  }
  return {};
}

template <class Number>
Status parseSetting(const Override &setting, Number least, Number most,
                    std::optional<Number> &target) {
  const char *end = setting.value.data() + setting.value.size();
  const auto [rest, error] = std::from_chars(setting.value.data(), end, target.emplace());
  if (error != std::errc() || rest != end || !(*target >= least && *target <= most))
    return fail("{} {} is '{}'; expected {} from {} to {}", setting.flag, setting.key,
                setting.value, std::is_integral_v<Number> ? "an integer" : "a number", least, most);
  return {};
}

Status addSparsitySettings(const std::string &text, SparsitySettings &settings) {
  for (const std::string &piece : CLI::detail::split(text, ',')) {
    if (piece.empty())
      continue;
    ATTN_ASSIGN(const Override setting, parseAssignment("--sparse-ffn", piece));
    if (setting.key == "rank")
      ATTN_TRY(parseSetting<int64_t>(setting, 0, 4096, settings.rank));
    else if (setting.key == "recall")
      ATTN_TRY(parseSetting(setting, 0.5, 1.0, settings.recall));
    else if (setting.key == "keep")
      ATTN_TRY(parseSetting(setting, 0.01, 1.0, settings.keep));
    else if (setting.key == "tokens")
      ATTN_TRY(parseSetting<int64_t>(setting, 256, 65536, settings.tokens));
    else if (setting.key == "text")
      settings.text = setting.value;
    else
      return fail("--sparse-ffn has the key '{}'; expected rank, recall, keep, text or tokens",
                  setting.key);
  }
  return {};
}

/// DIR or DIR:SCALE. A path that exists keeps its colon.
Result<AdapterChoice> parseAdapter(const std::string &text) {
  const size_t colon = isListed(text) ? std::string::npos : text.rfind(':');
  AdapterChoice choice = {text.substr(0, colon)};
  const bool scaled =
      colon == std::string::npos || CLI::detail::lexical_cast(text.substr(colon + 1), choice.scale);
  if (choice.place.empty() || !scaled || !std::isfinite(choice.scale))
    return fail("--lora is '{}'; expected DIR, or DIR:SCALE with a number", text);
  return choice;
}

/// The arguments that need more than CLI11's checks.
struct RawArguments {
  std::string model;
  std::string output;
  std::string checkpoint;
  std::vector<std::string> adapters;
  std::optional<std::string> threads;
  std::vector<std::string> calibration;
  std::vector<std::string> window;
  std::vector<std::string> sets;
  std::vector<std::string> moba;
  std::vector<std::string> sketch;
  std::vector<std::string> sparsity;
  std::optional<std::string> ranks;
};

void declareOptions(CLI::App &app, CompileOptions &options, RawArguments &raw) {
  app.set_version_flag("--version", "attnc " ATTNC_VERSION);
  app.option_defaults()->take_last();
  app.add_option(
         "MODEL", raw.model,
         "A config, a checkpoint's folder, a GGUF file, a name on the Hugging Face hub, or IR")
      ->option_text(" ");
  app.add_option("-o,--output", raw.output, "The plan to write, or the text of --emit")
      ->option_text("FILE");
  app.add_option("--checkpoint", raw.checkpoint,
                 "The folder or GGUF file with the weights and tokenizer (default: MODEL's)")
      ->option_text("DIR");
  app.add_option("--lora", raw.adapters, "Merge a PEFT adapter, by folder or name; may be repeated")
      ->option_text("DIR[:SCALE]")
      ->allow_extra_args(false)
      ->take_all();
  app.add_option("--revision", options.revision,
                 "The branch, tag or commit of a model given by name (default: main)")
      ->option_text("REV");
  app.add_flag("--update", options.update, "Ask the hub for the revision's latest commit");
  app.add_flag("--random-weights", options.randomWeights, "Seeded random weights, for benchmarks");
  addChoice(app, "-O", options.optLevel, {{"0", 0}, {"1", 1}, {"2", 2}},
            "0: as written; 1: no needless copies; 2: fused (default)");
  addChoice(app, "--weight-type", options.weightType,
            {{"auto", std::nullopt},
             {"f32", WeightType::F32},
             {"f16", WeightType::F16},
             {"bf16", WeightType::BF16},
             {"q8", WeightType::Q8},
             {"q6", WeightType::Q6},
             {"q5", WeightType::Q5},
             {"q4", WeightType::Q4N},
             {"q3", WeightType::Q3}},
            "The type of the matrices (default: auto, the checkpoint's; q8 for FP8)");
  app.add_option("--calibrate", raw.calibration,
                 "Quantise for the activations that this text gives, or text that the model writes")
      ->option_text("[FILE]")
      ->expected(0, 1)
      ->allow_extra_args(false)
      ->take_all();
  addChoice(app, "--kv-type", options.cacheType,
            {{"f16", CacheType::F16},
             {"bf16", CacheType::BF16},
             {"f32", CacheType::F32},
             {"q8", CacheType::Q8},
             {"q4", CacheType::Q4}},
            "The type of the KV cache (default: f16)");
  app.add_option("--sliding-window", raw.window, "Every layer attends to its last N tokens")
      ->option_text("N")
      ->allow_extra_args(false)
      ->take_all();
  for (CLI::Option *option :
       {app.add_option("--sketch", raw.sketch,
                       "Score all keys by a sketch, and attend to the best"),
        app.add_option("--moba", raw.moba, "Attend only to the best blocks of keys"),
        app.add_option("--sparse-ffn", raw.sparsity,
                       "Predict which feed-forward neurons matter, and skip the others")})
    option->option_text("[KEY=VALUE,...]")->expected(0, 1)->allow_extra_args(false)->take_all();
  app.add_flag("--no-sparse-ffn", options.noSparsity,
               "Multiply by every neuron of a ReLU model, even those that are 0")
      ->excludes("--sparse-ffn");
  app.add_option_function<std::string>(
         "--ranks", [&](const std::string &text) { raw.ranks = text; },
         "Shard the model over so many processes, for mpirun -n N")
      ->option_text("N");
  app.add_option("--set", raw.sets, "Override a config key; a.b is a key within an object")
      ->option_text("KEY=JSON")
      ->allow_extra_args(false)
      ->take_all();
  addChoice(app, "--emit", options.emit, {{"attn", Emit::Attn}, {"plan", Emit::Plan}},
            "Print that dialect instead of writing a plan");
  app.add_flag("--explain", options.explain, "Report each layer's kernels, fusions and sizes");
  app.add_option_function<std::string>(
         "-t,--threads", [&](const std::string &text) { raw.threads = text; },
         "Default: one for each processor; the plan is the same")
      ->option_text("N");
  for (const auto &each : kCommands)
    app.add_flag_callback(each.flag, [&] { options.command = each.command; }, each.help);
  app.footer(kFooter);
}

Status complete(RawArguments raw, CompileOptions &options) {
  for (const std::string &text : raw.sets) {
    ATTN_ASSIGN(Override change, parseAssignment("--set", text));
    options.overrides.push_back(std::move(change));
  }
  for (auto [name, texts] : {std::pair{"moba", &raw.moba}, {"sketch", &raw.sketch}})
    for (std::string &text : *texts) {
      // In `attnc --moba MODEL`, the flag has taken the model for its keys.
      if (raw.model.empty() && text.find('=') == std::string::npos)
        std::swap(raw.model, text);
      ATTN_TRY(addObjectOverrides(name, text, options.overrides));
    }
  for (std::string &text : raw.sparsity) {
    if (raw.model.empty() && text.find('=') == std::string::npos)
      std::swap(raw.model, text);
    ATTN_TRY(addSparsitySettings(text, options.sparsity ? *options.sparsity
                                                        : options.sparsity.emplace()));
  }
  if (raw.ranks) {
    ATTN_ASSIGN(options.ranks, parseCount("--ranks", *raw.ranks, attnrt::limits::kRanks));
  }
  for (std::string &text : raw.calibration) {
    if (raw.model.empty()) // Likewise in `attnc --calibrate MODEL`.
      std::swap(raw.model, text);
    options.calibration = text;
  }
  for (const std::string &text : raw.window) {
    ATTN_ASSIGN(options.slidingWindow, parseCount("--sliding-window", text, kMaxPositions));
  }
  if (raw.adapters.size() > kMaxAdapters)
    return fail("--lora is given {} times; the limit is {}", raw.adapters.size(), kMaxAdapters);
  for (const std::string &text : raw.adapters) {
    ATTN_ASSIGN(options.adapters.emplace_back(), parseAdapter(text));
  }
  if (raw.threads) {
    ATTN_ASSIGN(options.threads, parseCount("--threads", *raw.threads, kMaxThreads));
  }
  options.model = raw.model;
  options.checkpoint = raw.checkpoint;
  options.output = raw.output == "-" ? "" : raw.output;

  if (options.command == Command::ListCache || options.command == Command::ClearCache)
    return {};
  if (options.model.empty())
    return fail(
        "MODEL is missing; expected a config.json, a checkpoint's folder or name, a .gguf or "
        "a .mlir file");
  if (options.command == Command::Compile && options.output.empty() && !options.emit &&
      !options.explain)
    return fail("nothing to do; name a file for the plan with -o, or use --cache, --download, "
                "--emit or --explain");
  if (options.calibration && options.command != Command::Download) {
    if (!options.weightType || !attnrt::encodingOf(*options.weightType).quantised)
      return fail("--calibrate is for quantising; add --weight-type q3, q4, q5, q6 or q8");
    if (options.command == Command::Compile && !options.writesPlan())
      return fail("--calibrate makes weights, which only a plan holds; name one with -o, without "
                  "--emit");
  }
  if (options.sparsity && options.optLevel < 2)
    return fail("--sparse-ffn changes fused networks; leave out -O{}", options.optLevel);
  if (options.sparsity && options.sparsity->rank == 0 && options.sparsity->recall)
    return fail("--sparse-ffn rank=0 makes no predictor; leave out recall");
  if (options.modelIsIr() && (options.slidingWindow || !options.overrides.empty()))
    return fail("--set, --moba, --sketch and --sliding-window change a config; give them along "
                "with --emit, "
                "or edit {}",
                raw.model);
  return {};
}

bool isAmong(const std::string &name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Every flag counts but those known not to, so that a new one cannot be given a stale plan.
std::string spellPlanFlags(const CLI::App &app) {
  std::string words;
  for (const CLI::Option *option : app.get_options()) {
    const std::string name = option->get_name();
    if (isAmong(name, {"MODEL", "--cache", "--checkpoint", "--lora", "--threads", "--update"}))
      continue;
    for (const std::string &value : option->results()) {
      words += " " + name;
      if (option->get_expected_max() > 0 && !value.empty())
        words += " " + shellWord(value);
    }
  }
  return words;
}

/// Refuses a flag that the command would ignore.
Status checkCommand(const CLI::App &app, const CompileOptions &options) {
  if (options.command == Command::Compile)
    return {};
  const std::string flag = std::ranges::find_if(kCommands, [&](auto &each) {
                             return each.command == options.command;
                           })->flag;
  const auto applies = [&](const std::string &name) {
    switch (options.command) {
    case Command::CompileOnce:
      return !isAmong(
          name, {"--output", "--emit", "--explain", "--download", "--list-cache", "--clear-cache"});
    case Command::Download:
      return isAmong(name, {"MODEL", "--revision", "--update", "--set", "--moba", "--sketch"});
    default:
      return name == "MODEL" && options.command == Command::ClearCache;
    }
  };
  for (const CLI::Option *option : app.get_options())
    if (const std::string name = option->get_name();
        option->count() > 0 && name != flag && !applies(name))
      return fail("{} cannot be used with {}", name, flag);
  if (app.count("MODEL") > 0 && options.model.empty()) // An unset variable must not clear all.
    return fail("MODEL is empty; expected a path or a model's name");
  return {};
}

} // namespace

Result<std::optional<CompileOptions>> parseCommandLine(int argc, char **argv) {
  CLI::App app("Compiles a language model into a plan for attn-rt.", "attnc");
  CompileOptions options;
  RawArguments raw;
  declareOptions(app, options, raw);
  Status status;
  try {
    app.parse(argc, argv);
    options.planFlags = spellPlanFlags(app);
    status = complete(std::move(raw), options);
    if (status)
      status = checkCommand(app, options);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return std::optional<CompileOptions>();
  } catch (const CLI::ExtrasError &) { // Its own message has them backwards.
    status = fail("unexpected arguments: {}", CLI::detail::join(app.remaining(), " "));
  } catch (const CLI::ParseError &error) {
    status = attnrt::Error{error.what()};
  }
  if (status)
    return std::optional(std::move(options));
  return fail("{} (see attnc --help)", status.error().message);
}

} // namespace attnc
