#include "tools/attn-serve/job.h"

#include "runtime/support/stopwatch.h"
#include "tools/attn-serve/descriptor.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace attnrt::serve {

void Progress::append(Progress later) {
  text += later.text;
  std::ranges::move(later.logprobs, std::back_inserter(logprobs));
  end = std::move(later.end);
}

/// From the engine's thread, which never waits for a client, to the connection's.
struct Job::Mailbox {
  std::mutex mutex;
  std::vector<Progress> choices;
  Event filled;
};

/// The engine's side of one choice, which may outlive the job.
class Job::Choice {
public:
  Choice(const Task &task, size_t index, const ModelInfo &model, const Job &job)
      : model_(model), queue_(job.queue_), mailbox_(job.mailbox_), index_(index),
        prompt_(task.promptOf(index).ids), topLogprobs_(task.topLogprobs), streams_(task.stream),
        held_{.text = task.echo ? task.promptOf(index).text : ""} {}

  void onPromptLogits(std::span<const float> logits) {
    if (++promptRows_ < prompt_.size())
      held_.logprobs.push_back(logprobsOf(logits, prompt_[promptRows_], *topLogprobs_));
  }

  void onToken(int32_t token, std::span<const float> logits) {
    const bool isFirst = !std::exchange(hasTokens_, true);
    if (isFirst)
      queue_.metrics.noteFirstToken(sinceQueued_.seconds());
    if (std::ranges::count(model_.stopIds, token) > 0)
      return;
    if (topLogprobs_)
      held_.logprobs.push_back(logprobsOf(logits, token, *topLogprobs_));
    if (!model_.hasTokenizer)
      onText(fmt::format("{}{}", isFirst ? "" : ",", token));
  }

  void onText(std::string_view text) {
    held_.text += text;
    if (streams_)
      post();
  }

  void onFinish(Completion completion) {
    queue_.metrics.noteCompletion(completion, std::ssize(prompt_), sinceQueued_.seconds());
    --queue_.length; // before the client hears, and sends its next request
    held_.end = std::move(completion);
    post();
  }

private:
  void post() {
    {
      const std::lock_guard lock(mailbox_->mutex);
      mailbox_->choices[index_].append(std::exchange(held_, {}));
    }
    mailbox_->filled.raise();
  }

  const ModelInfo &model_;
  Queue &queue_;
  const std::shared_ptr<Mailbox> mailbox_;
  const size_t index_;
  const std::vector<int32_t> prompt_;
  const std::optional<size_t> topLogprobs_;
  const bool streams_;
  const Stopwatch sinceQueued_;
  Progress held_; // log-probabilities wait for their tokens' text
  size_t promptRows_ = 0;
  bool hasTokens_ = false;
};

Job::Job(const Task &task, const ModelInfo &model, Queue &queue)
    : queue_(queue), mailbox_(std::make_shared<Mailbox>()), unfinished_(task.choices()) {
  mailbox_->choices.resize(task.choices());
  requests_.reserve(task.choices());
  const auto count = static_cast<int64_t>(task.choices());
  for (int64_t length = queue.length;;) {
    if (length + count > queue.capacity)
      throw ApiError{.status = 429,
                     .message = fmt::format("the queue of {} requests is full; try again shortly",
                                            queue.capacity),
                     .code = "queue_full"};
    if (queue.length.compare_exchange_weak(length, length + count))
      break;
  }
  try {
    for (size_t index = 0; index < task.choices(); ++index) {
      const auto choice = std::make_shared<Choice>(task, index, model, *this);
      Request request = task.settings;
      request.prompt = task.promptOf(index).ids;
      if (request.sampling->seed)
        *request.sampling->seed += index % task.choicesPerPrompt;
      request.wantsLogits = task.topLogprobs.has_value();
      if (task.echo && task.topLogprobs)
        request.onPromptLogits = std::bind_front(&Choice::onPromptLogits, choice);
      request.onToken = std::bind_front(&Choice::onToken, choice);
      request.onText = std::bind_front(&Choice::onText, choice);
      request.onFinish = std::bind_front(&Choice::onFinish, choice);
      const Result<RequestId> id = queue.thread.submit(std::move(request));
      if (!id)
        throw ApiError{400, id.error().message};
      requests_.push_back(*id);
    }
  } catch (...) {
    queue.length -= count - std::ssize(requests_);
    cancel();
    throw;
  }
}

void Job::cancel() {
  if (!finished())
    for (const RequestId id : requests_)
      queue_.thread.cancel(id);
}

std::vector<Progress> Job::next(int socket) {
  std::array<pollfd, 2> watched = {{{socket, POLLRDHUP}, {mailbox_->filled.number(), POLLIN}}};
  poll(watched.data(), watched.size(), -1);
  if (watched[0].revents != 0)
    throw ApiError{499, "the client closed the connection"}; // nginx's number for it
  mailbox_->filled.clear();
  std::vector<Progress> choices(requests_.size());
  {
    const std::lock_guard lock(mailbox_->mutex);
    choices.swap(mailbox_->choices);
  }
  for (const Progress &progress : choices) {
    if (!progress.end)
      continue;
    --unfinished_;
    if (progress.end->reason == FinishReason::Cancelled)
      throw ApiError{503, "the server stopped before the answer was complete"};
    if (progress.end->reason == FinishReason::Failed)
      throw ApiError{500, progress.end->error.message};
  }
  return choices;
}

} // namespace attnrt::serve
