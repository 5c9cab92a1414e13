#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/message_reader.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <algorithm>
#include <csignal>

namespace attnrt::tool {
namespace {

constexpr const char *kGreeting = "Ctrl-C stops an answer, Ctrl-D leaves, and /help says more.\n\n";
constexpr const char *kHelp = R"(/new, /clear         Forget every turn
/exit, /bye, /quit   Leave, as Ctrl-D does
/help, /?            Show this
Ctrl-C stops an answer. End a line with \ to go on in the next.

)";

enum class Order : uint8_t { Ask, Nothing, Forget, Leave, Help };

Order orderOf(std::string_view message) {
  constexpr std::pair<std::string_view, Order> kCommands[] = {
      {"", Order::Nothing},    {"/new", Order::Forget}, {"/clear", Order::Forget},
      {"/exit", Order::Leave}, {"/bye", Order::Leave},  {"/quit", Order::Leave},
      {"/help", Order::Help},  {"/?", Order::Help}};
  message = message.substr(0, message.find_last_not_of(" \t\n") + 1);
  for (const auto &[command, order] : kCommands)
    if (message == command)
      return order;
  return Order::Ask;
}

/// A conversation with the model. The engine finds the earlier turns in its cache.
class Dialogue {
public:
  Dialogue(const Options &options, Session &session) : options_(options), session_(session) {}

  /// A question that fails, or is interrupted before its answer starts, is not remembered.
  Status ask(const std::string &question);
  void forget() { turns_.clear(); }

private:
  struct Turn {
    std::string question;
    std::string answer;
  };

  /// Without the oldest `skipped` turns.
  Result<Task> taskFor(const std::string &question, size_t skipped) const;
  /// How many turns to leave out.
  size_t turnsToForget(const std::string &question) const;
  void print(const RunReport &report);

  const Options &options_;
  Session &session_;
  const int64_t maxTokens_ = session_.reader().defaults().maxTokens.value_or(kNoTokenLimit);
  std::vector<Turn> turns_;
};

Result<Task> Dialogue::taskFor(const std::string &question, size_t skipped) const {
  RequestOptions options = session_.reader().defaults();
  options.maxTokens = maxTokens_;
  std::vector<ChatMessage> &messages = options.conversation.messages;
  for (const Turn &turn : std::span(turns_).subspan(skipped)) {
    messages.push_back({"user", turn.question});
    messages.push_back({"assistant", turn.answer});
  }
  messages.push_back({"user", question});
  return session_.reader().chat(std::move(options));
}

size_t Dialogue::turnsToForget(const std::string &question) const {
  const int64_t context = session_.engine().options().context;
  const auto exceeds = [&](size_t skipped, int64_t length) {
    const Result<Task> task = taskFor(question, skipped);
    return task ? std::ssize(task->prompts.front().ids) > length
                : task.error().code == "context_length_exceeded";
  };
  if (turns_.empty() || !exceeds(0, context - std::min(maxTokens_, context / 4)))
    return 0;
  // What remains must be read again, so this frees half the context rather than just enough.
  size_t fewest = 1;
  for (size_t most = turns_.size(); fewest < most;) {
    if (const size_t middle = (fewest + most) / 2; exceeds(middle, context / 2))
      fewest = middle + 1;
    else
      most = middle;
  }
  return fewest;
}

void Dialogue::print(const RunReport &report) {
  session_.require(writeResult(options_.json ? toJson(report) : "\n"));
  if (options_.json)
    return;
  const Completion &completion = report.choices.front();
  const Timings &timings = completion.timings;
  const char *cut = "";
  if (completion.reason == FinishReason::Length)
    cut = std::ssize(completion.tokens) == maxTokens_ ? "; cut short by --max-tokens"
                                                      : "; cut short by --context";
  writeNote(fmt::format("[prompt: {} cached, {} read in {:.0f} ms; answer: {} tokens at {:.1f} "
                        "tokens/s{}]\n\n",
                        completion.cachedTokens, timings.prefillTokens,
                        timings.prefillSeconds * 1e3, completion.tokens.size(),
                        rate(timings.decodeTokens, timings.decodeSeconds), cut));
}

Status Dialogue::ask(const std::string &question) {
  const size_t skipped = turnsToForget(question);
  ATTN_ASSIGN(Task task, taskFor(question, skipped));
  if (!options_.json)
    session_.printAsItComes(task);
  ATTN_ASSIGN(const RunReport report, session_.run(task));
  print(report);
  const Completion &completion = report.choices.front();
  if (completion.reason == FinishReason::Cancelled && completion.tokens.empty())
    return {};
  if (skipped > 0)
    warn(fmt::format("the context of {} tokens was full, so the oldest {} of {} turns were "
                     "forgotten; --context sets its size",
                     session_.engine().options().context, skipped, turns_.size()));
  turns_.erase(turns_.begin(), turns_.begin() + skipped);
  turns_.push_back({question, completion.text});
  return {};
}

} // namespace

Status converse(const Options &options) {
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  ATTN_TRY(checkCanChat(session->reader()));
  Dialogue dialogue(options, *session);
  catchInterrupts();
  MessageReader reader;
  if (reader.fromTerminal())
    writeNote(kGreeting);

  while (!session->stopping()) {
    ATTN_ASSIGN(const std::optional<std::string> message, reader.read());
    if (!message && reader.fromTerminal())
      writeNote("\n");
    const Order order = message ? orderOf(*message) : Order::Nothing;
    if (order == Order::Leave || (!message && interruption() == 0))
      break;
    if (order == Order::Forget) {
      dialogue.forget();
    } else if (order == Order::Help) {
      writeNote(kHelp);
    } else if (order == Order::Ask) {
      // A person can rephrase; what follows in a pipe would be taken out of context.
      const Status asked = dialogue.ask(*message);
      if (!reader.fromTerminal())
        ATTN_TRY(asked);
      else if (!asked)
        reportError(asked.error().message);
    }
    if (reader.fromTerminal() && interruption() == SIGINT)
      clearInterruption();
  }
  session->printProfile();
  return session->status();
}

} // namespace attnrt::tool
