#include "tools/attn-serve/completions.h"

#include <nlohmann/json.hpp>

namespace attnrt::serve {
namespace {

class CompletionAnswer final : public Answer {
public:
  CompletionAnswer(const Json &body, RequestForm form, const ServedModel &model)
      : Answer(orRefuse(model.reader.read(body, form))),
        reply_(task, model.reader.model(), model.name) {}

  std::string whole(std::span<const Completion> completions) override {
    return reply_.wholeText(completions);
  }

  std::string progress(size_t choice, const Piece &piece, const Completion *end) override {
    std::string events;
    for (const Json &chunk : reply_.chunks(choice, piece, end))
      events += eventOf(toText(chunk));
    return events;
  }

  std::string closing(std::span<const Completion> completions) override {
    return (task.streamUsage ? eventOf(toText(reply_.usageChunk(completions))) : "") +
           eventOf("[DONE]");
  }

  std::string failure(const ApiError &error) override {
    return eventOf(toText(tool::errorReply(error)));
  }

private:
  tool::Reply reply_;
};

} // namespace

std::unique_ptr<Answer> answerCompletion(const Json &body, const ServedModel &model) {
  return std::make_unique<CompletionAnswer>(body, RequestForm::Completion, model);
}

std::unique_ptr<Answer> answerChat(const Json &body, const ServedModel &model) {
  return std::make_unique<CompletionAnswer>(body, RequestForm::Chat, model);
}

} // namespace attnrt::serve
