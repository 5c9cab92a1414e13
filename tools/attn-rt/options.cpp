#include "tools/attn-rt/options.h"

#include "runtime/support/errors.h"
#include "tools/common/console.h"
#include "tools/common/flags.h"

#include <CLI/App.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace attnrt::tool {
namespace {

constexpr const char *kExamples = R"(Examples:
  attn-rt HuggingFaceTB/SmolLM2-135M-Instruct --chat
  attn-rt plan.bin --prompt "The capital of France is"
  attn-rt plan.bin --prompt-file story.txt -n 500 --temperature 0.8 --top-p 0.95 --seed 1
  attn-rt plan.bin --chat --system "Answer in French."
  attn-rt plan.bin --tokens 1,2,3 --json --logits logits.npy
  attn-rt plan.bin --batch requests.jsonl > results.jsonl
  attn-rt q4.bin --compare f32.bin --prompt-file text.txt
  attn-rt plan.bin --bench --bench-depth 0,4096 --profile

Exit status: 0 done, 1 bad input or failed run, 2 wrong usage, 130 interrupted.)";

/// Flags come in groups, each of which applies to some of the commands.
constexpr const char *kPrompt = "Prompt";
constexpr const char *kOutput = "Output";
constexpr const char *kCommands = "Instead of generating";
constexpr const char *kEmbed = "With --embed";
constexpr const char *kBench = "With --bench (each LIST is numbers separated by commas)";

/// The value of --prompt without TEXT. No argument, not even an empty one, can equal it.
constexpr std::string_view kBarePrompt("\0", 1);

constexpr int32_t kMaxId = std::numeric_limits<int32_t>::max();

class CommandLine final : public Flags {
public:
  CommandLine();
  Options take() { return std::move(options_); }

private:
  void check() override;
  std::string help() override;

  void addList(const char *flag, std::vector<int32_t> &target, int32_t least, int32_t most,
               const char *help);
  void addPromptFlags();
  void addOutputFlags();
  void addCommandFlags();
  void addEmbedFlags();
  void addBenchFlags();

  bool given(const std::string &flag) const { return app_->count(flag) > 0; }
  size_t countPrompts() const;
  std::string chooseCommand();
  void checkFlagsApply(const std::string &commandFlag) const;
  void checkChatFlags() const;
  void checkReplyFlags() const;
  void checkPromptFlags();

  Options options_;
};

CommandLine::CommandLine() : Flags("Generates text from a language model.", kExamples) {
  addPlan(options_.plan);
  addPromptFlags();
  addRequestFlags(options_.request, /*shapesReplies=*/true);
  addSwitch("--chat", options_.chat,
            "Apply the chat template; without a prompt, hold a conversation");
  app_->get_option("--max-tokens")
      ->description(
          "The most tokens to generate; -1 is no limit (default: 256, or none in a conversation)");
  addEngineFlags(options_.engine);
  addOutputFlags();
  addCommandFlags();
  addEmbedFlags();
  addBenchFlags();
}

void CommandLine::addList(const char *flag, std::vector<int32_t> &target, int32_t least,
                          int32_t most, const char *help) {
  addValue(flag, "LIST", fmt::format("{} (default {})", help, target.front()),
           [=, &target](const std::string &text) { target = parseList(flag, text, least, most); });
}

void CommandLine::addPromptFlags() {
  PromptSource &prompt = options_.prompt;
  startGroup(kPrompt);
  addValue("-p,--prompt", "[TEXT]", "The prompt; without TEXT, standard input",
           [&](const std::string &text) { prompt.text = text; })
      ->expected(0, 1)
      ->default_str(std::string(kBarePrompt));
  addValue("--prompt-file", "FILE", "The prompt from a file; - is standard input",
           [&](const std::string &path) { prompt.file = path == "-" ? kStandardInput : path; });
  addValue("--tokens", "IDS", "The prompt as token ids, such as 1,2,3",
           [&](const std::string &ids) { prompt.tokens = parseList("--tokens", ids, 0, kMaxId); });
}

void CommandLine::addOutputFlags() {
  startGroup(kOutput);
  addSwitch("--json", options_.json, "Print one JSON object instead of text");
  addPath("--logits", "F.npy", options_.logitsFile,
          "Save the raw logits of each generated token: f32 [generated, vocab]");
  addPath("--prompt-logits", "F.npy", options_.promptLogitsFile,
          "Save the logits after each prompt token: f32 [prompt, vocab]");
  addSwitch("--profile", options_.profile, "Report time, GB/s and GFLOP/s per kernel");
  addPath("--dump-tensors", "DIR", options_.dumpFolder, "Save every intermediate tensor as .npy");
}

void CommandLine::addCommandFlags() {
  startGroup(kCommands);
  addPath("--batch", "F.jsonl", options_.batchFile,
          R"(Run one request a line: {"prompt", "tokens" or "messages", and any options})");
  app_->add_flag("--embed")->description("Print the prompt's embedding as a JSON array");
  app_->add_flag("--perplexity")->description("Measure the perplexity of the prompt");
  addReferencePlan(
      "--compare", options_.referencePlan,
      "Measure KL divergence and top-1 agreement over the prompt, with OTHER as the reference");
  app_->add_flag("--bench")->description("Measure prefill and decode rates");
  app_->add_flag("--tokenize")->description("Print the prompt's ids as a JSON array");
  addSwitch("--info", options_.info, "Describe the plan");
  addSwitch("--check", options_.check, "Verify every checksum, the weights' included");
}

void CommandLine::addEmbedFlags() {
  EmbedOptions &embed = options_.embed;
  startGroup(kEmbed);
  addNumber("--dimensions", embed.dimensions, 1, kMaxId, "Keep the embedding's first N values");
  addValue("--prompt-name", "NAME", "Put the model's prompt of that name, such as query, first",
           [&](const std::string &name) { embed.promptName = name; });
  addSwitch("--truncate", embed.truncate, "Cut a text that is longer than the context");
}

void CommandLine::addBenchFlags() {
  BenchOptions &bench = options_.bench;
  startGroup(kBench);
  addList("--bench-prefill", bench.prefill, 0, kMaxContext, "Prompt lengths; 0 skips prefill");
  addList("--bench-decode", bench.decode, 0, kMaxContext, "Decode steps; 0 skips decode");
  addList("--bench-depth", bench.depths, 0, kMaxContext, "Tokens already in the cache");
  addList("--bench-batch", bench.batches, 1, kMaxChunk, "Sequences run together");
  addNumber("--bench-repeat", bench.repeat, 1, 10'000, "Runs of each measurement (default 5)");
}

size_t CommandLine::countPrompts() const {
  return app_->count("--prompt") + app_->count("--prompt-file") + app_->count("--tokens");
}

/// Returns the flag that chose it, if any did.
std::string CommandLine::chooseCommand() {
  constexpr std::pair<const char *, Command> kCommandFlags[] = {
      {"--batch", Command::Batch},       {"--perplexity", Command::Evaluate},
      {"--compare", Command::Evaluate},  {"--bench", Command::Bench},
      {"--tokenize", Command::Tokenize}, {"--info", Command::Inspect},
      {"--check", Command::Inspect},     {"--embed", Command::Embed}};
  std::string chosen;
  for (const auto &[flag, command] : kCommandFlags) {
    if (!given(flag))
      continue;
    if (!chosen.empty() && command != options_.command)
      refuse(fmt::format("{} and {} cannot be combined; run one at a time", chosen, flag));
    chosen = flag;
    options_.command = command;
  }
  if (chosen.empty() && options_.chat && countPrompts() == 0) {
    options_.command = Command::Converse;
    return "--chat and no prompt";
  }
  return chosen;
}

/// An input that would not be read, or an output that would not be written, is an error. A setting
/// without effect is only a warning, so that a script can pass the same ones to every command.
void CommandLine::checkFlagsApply(const std::string &commandFlag) const {
  const Command command = options_.command;
  const bool generates =
      command == Command::Generate || command == Command::Converse || command == Command::Batch;
  const bool scoresPrompt = command == Command::Generate || command == Command::Evaluate;
  const bool embeds = command == Command::Embed;
  const bool runs = command != Command::Tokenize && command != Command::Inspect;
  for (const CLI::Option *option : app_->get_options()) {
    if (option->count() == 0)
      continue;
    const std::string flag = option->get_name();
    const std::string &group = option->get_group();
    if (group == kBench && command != Command::Bench)
      refuse(fmt::format("{} needs --bench", flag));
    if (group == kEmbed && !embeds)
      refuse(fmt::format("{} needs --embed", flag));
    if ((group == kPrompt && !scoresPrompt && !embeds && command != Command::Tokenize) ||
        (group == kChatGroup &&
         (command == Command::Bench || command == Command::Inspect || embeds)) ||
        (flag == "--logits" && command != Command::Generate) ||
        (flag == "--prompt-logits" && !scoresPrompt) || (flag == "--profile" && !runs) ||
        (flag == "--dump-tensors" && !generates && !scoresPrompt && !embeds))
      refuse(fmt::format("{} cannot be used with {}", flag, commandFlag));
    if ((group == kGenerationGroup && !generates) || (group == kEngineGroup && !runs))
      warn(fmt::format("{} has no effect with {}", flag, commandFlag));
  }
}

void CommandLine::checkChatFlags() const {
  if (options_.chat && given("--tokens"))
    refuse("--chat cannot be used with --tokens, whose ids are taken as given");
  if (options_.chat && given("--echo"))
    refuse("--echo cannot be used with --chat");
  // A batch's "messages" use the template in any case.
  if (options_.chat || options_.command == Command::Batch)
    return;
  for (const CLI::Option *option : app_->get_options())
    if (option->count() > 0 && option->get_group() == kChatGroup)
      refuse(fmt::format("{} needs --chat", option->get_name()));
}

/// Plain text has room for one answer and nothing else.
void CommandLine::checkReplyFlags() const {
  const Command command = options_.command;
  if (command != Command::Generate && command != Command::Converse)
    return;
  for (const char *flag : {"--logprobs", "--prompt-logprobs", "--choices"})
    if (given(flag) && !options_.json)
      refuse(fmt::format("{} needs --json", flag));
  if (given("--choices") && command == Command::Converse)
    refuse("--choices cannot be used in a conversation");
  for (const char *flag : {"--logits", "--prompt-logits"})
    if (given("--choices") && given(flag))
      refuse(fmt::format("--choices cannot be used with {}", flag));
}

void CommandLine::checkPromptFlags() {
  const Command command = options_.command;
  if (command != Command::Generate && command != Command::Embed && command != Command::Evaluate &&
      command != Command::Tokenize)
    return;
  if (const size_t sources = countPrompts(); sources != 1)
    refuse(fmt::format("expected one prompt, found {}; give --prompt TEXT, --prompt-file FILE or "
                       "--tokens 1,2,3",
                       sources));
  if (options_.prompt.text == kBarePrompt)
    options_.prompt = {.file = kStandardInput};
}

void CommandLine::check() {
  checkFlagsApply(chooseCommand());
  checkChatFlags();
  checkReplyFlags();
  checkPromptFlags();
  if (options_.batchFile == "-")
    options_.batchFile = kStandardInput;
  const auto largest = [](const std::vector<int32_t> &list) { return std::ranges::max(list); };
  if (largest(options_.bench.prefill) == 0 && largest(options_.bench.decode) == 0)
    refuse("--bench-prefill and --bench-decode are both 0, which leaves nothing to measure");
}

std::string CommandLine::help() {
  app_->get_option("--prompt")->default_str("");
  return Flags::help();
}

} // namespace

std::variant<Options, ExitStatus> parseOptions(int argc, const char *const *argv) {
  CommandLine commandLine;
  if (const std::optional<ExitStatus> status = commandLine.parse(argc, argv))
    return *status;
  if (const std::optional<ExitStatus> status = commandLine.prepareModels())
    return *status;
  return commandLine.take();
}

} // namespace attnrt::tool
