// attn_rt._native: the public C++ API as it is. The package around it makes it convenient.

#include "attnrt/embedding.h"
#include "attnrt/stream.h"
#include "attnrt/version.h"
#include "runtime/locate/locate.h"
#include "runtime/request/option_table.h"
#include "runtime/support/errors.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <nlohmann/json.hpp>

#include <unistd.h>

namespace attnrt::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using std::chrono::milliseconds;

/// Releases the GIL. Before 3.14, Python ends a daemon thread that asks for it back during shutdown
/// by unwinding its stack, which would abort the process; this parks the thread, as 3.14 does.
class WithoutGil {
public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil &) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true)
        pause();
    }
  }

private:
  PyThreadState *state_ = PyEval_SaveThread();
};

template <class Function>
auto withoutGil(const Function &function) {
  const WithoutGil released;
  return function();
}

std::string_view view(const nb::bytes &bytes) { return {bytes.c_str(), bytes.size()}; }

/// Paths, and names from a plan, need not be UTF-8.
nb::object lenientText(std::string_view bytes) {
  PyObject *text = PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "backslashreplace");
  if (!text)
    throw nb::python_error();
  return nb::steal(text);
}

[[noreturn]] void raise(PyObject *type, const Error &error) {
  PyErr_SetObject(type, lenientText(error.message).ptr());
  throw nb::python_error();
}

/// Calls a function that returns a Result, without the GIL, and raises its error.
template <class Function>
auto call(PyObject *errorType, const Function &function) {
  auto result = withoutGil(function);
  if (!result)
    raise(errorType, result.error());
  return *std::move(result);
}

/// The keys of such dictionaries are the fields of the package's data classes.
using Fields = nb::typed<nb::dict, nb::str, nb::any>;

Fields describe(const ModelInfo &info) {
  nb::dict fields;
  fields["model_type"] = lenientText(info.modelType);
  fields["vocab_size"] = info.vocabSize;
  fields["context"] = info.contextLength;
  fields["layers"] = info.layers.size();
  fields["parameters"] = info.parameters();
  fields["file_bytes"] = info.fileBytes;
  fields["has_tokenizer"] = info.hasTokenizer;
  fields["has_chat_template"] = info.hasChatTemplate;
  fields["has_random_weights"] = info.randomWeights;
  fields["stop_ids"] = info.stopIds;
  fields["embedding_dimensions"] = info.embedding ? info.embedding->dimensions : 0;
  return fields;
}

Fields describe(const EngineStats &stats) {
  nb::dict fields;
  fields["running_requests"] = stats.runningRequests;
  fields["waiting_requests"] = stats.waitingRequests;
  fields["active_kv_bytes"] = stats.activeKvBytes;
  fields["reusable_kv_bytes"] = stats.reusableKvBytes;
  fields["steps"] = stats.steps;
  fields["prefill_tokens"] = stats.prefillTokens;
  fields["decode_tokens"] = stats.decodeTokens;
  fields["cached_tokens"] = stats.cachedTokens;
  fields["preemptions"] = stats.preemptions;
  fields["drafted_tokens"] = stats.draftedTokens;
  fields["accepted_tokens"] = stats.acceptedTokens;
  return fields;
}

/// For each place: its token, then the likeliest there.
std::vector<std::vector<std::pair<int32_t, float>>> rowsOf(std::span<const Logprobs> places) {
  std::vector<std::vector<std::pair<int32_t, float>>> rows;
  for (const Logprobs &place : places) {
    auto &row = rows.emplace_back(1, std::pair(place.chosen.token, place.chosen.logprob));
    for (const TokenLogprob &entry : place.top)
      row.emplace_back(entry.token, entry.logprob);
  }
  return rows;
}

Fields describe(const Piece &piece) {
  nb::dict fields;
  fields["text"] = piece.text;
  fields["tokens"] = piece.tokens;
  fields["reasoning"] = piece.reasoning;
  nb::list calls;
  for (const CallDelta &delta : piece.calls)
    calls.append(nb::make_tuple(delta.index, delta.id, delta.name, delta.arguments));
  fields["tool_calls"] = calls;
  return fields;
}

Fields describe(const Completion &completion) {
  nb::dict fields;
  nb::list calls;
  for (const ToolCall &call : completion.calls)
    calls.append(nb::make_tuple(call.id, call.name, call.arguments, call.complete));
  fields["tool_calls"] = calls;
  fields["reasoning"] = completion.reasoning;
  fields["text"] = completion.text;
  fields["tokens"] = completion.tokens;
  fields["finish_reason"] = completion.reason == FinishReason::Stop        ? "stop"
                            : completion.reason == FinishReason::Length    ? "length"
                            : completion.reason == FinishReason::ToolCalls ? "tool_calls"
                                                                           : "cancelled";
  fields["logprobs"] = rowsOf(completion.logprobs);
  fields["prompt_logprobs"] = rowsOf(completion.promptLogprobs);
  fields["cached_tokens"] = completion.cachedTokens;
  fields["prefill_seconds"] = completion.timings.prefillSeconds;
  fields["decode_seconds"] = completion.timings.decodeSeconds;
  fields["peak_kv_bytes"] = completion.peakKvBytes;
  fields["drafted_tokens"] = completion.timings.draftedTokens;
  fields["accepted_tokens"] = completion.timings.acceptedTokens;
  return fields;
}

void bindModel(nb::module_ &module) {
  nb::class_<Model>(module, "Model")
      .def_static(
          "open",
          [](const nb::bytes &path) {
            return call(PyExc_ValueError,
                        [name = std::string(view(path))] { return Model::open(name); });
          },
          "path"_a)
      .def("info", [](const Model &model) { return describe(model.info()); })
      .def(
          "encode",
          [](const Model &model, const nb::bytes &text, bool special) {
            return call(PyExc_ValueError,
                        [&, utf8 = view(text)] { return model.encode(utf8, special); });
          },
          "text"_a, "add_special_tokens"_a)
      .def(
          "decode",
          [](const Model &model, const std::vector<int32_t> &tokens, bool skip) {
            return call(PyExc_ValueError, [&] { return model.decode(tokens, skip); });
          },
          "tokens"_a, "skip_special_tokens"_a)
      .def("check", [](const Model &model) {
        if (const Status intact = withoutGil([&] { return model.checkWeights(); }); !intact)
          raise(PyExc_ValueError, intact.error());
      });
}

void bindEngineOptions(nb::module_ &module) {
  nb::class_<EngineOptions>(module, "EngineOptions")
      .def(nb::init<>())
      .def_rw("device", &EngineOptions::device)
      .def_rw("vram_bytes", &EngineOptions::vramBytes)
      .def_rw("isa", &EngineOptions::instructionSet)
      .def_rw("threads", &EngineOptions::threads)
      .def_rw("context", &EngineOptions::context)
      .def_rw("chunk", &EngineOptions::chunk)
      .def_rw("cache_bytes", &EngineOptions::cacheBytes)
      .def_rw("prefix_reuse", &EngineOptions::prefixReuse)
      .def_rw("prefix_cache_bytes", &EngineOptions::prefixCacheBytes)
      .def_rw("speculation", &EngineOptions::speculation)
      .def_rw("draft", &EngineOptions::draft);
}

/// Raises a refusal as the package documents it.
template <class Function>
auto callOnRequest(const Function &function) {
  auto result = withoutGil(function);
  if (result)
    return *std::move(result);
  const std::string_view code = result.error().code;
  raise(code == "server_error"   ? PyExc_RuntimeError
        : code == "invalid_type" ? PyExc_TypeError
                                 : PyExc_ValueError,
        result.error());
}

void bindReader(nb::module_ &module) {
  nb::class_<Task>(module, "Task").def("prompt", [](const Task &task) {
    return task.prompts.front().ids;
  });

  nb::class_<TaskReader>(module, "TaskReader")
      .def(
          "__init__",
          [](TaskReader *self, const Model &model, int64_t context,
             std::optional<std::string_view> source) {
            TaskReader::Setup setup = {.context = context};
            if (source)
              setup.chatTemplate =
                  call(PyExc_ValueError, [&] { return ChatTemplate::create(model, *source); });
            new (self) TaskReader(model, std::move(setup));
          },
          "model"_a, "context"_a, "chat_template"_a.none())
      .def(
          "read",
          [](const TaskReader &reader, std::string_view text) {
            return callOnRequest([&]() -> Result<Task> {
              ATTN_ASSIGN(const Json body, parseJson(text, "request", kRequestLimits));
              return reader.read(body, RequestForm::Plain);
            });
          },
          "request"_a)
      .def(
          "read_embeddings",
          [](const TaskReader &reader, std::string_view text, int64_t context) {
            return callOnRequest([&]() -> Result<Task> {
              ATTN_ASSIGN(const Json body, parseJson(text, "request", kRequestLimits));
              return readEmbeddingTask(reader.model(), body, {.context = context});
            });
          },
          "request"_a, "context"_a)
      .def(
          "render",
          [](const TaskReader &reader, std::string_view text) {
            return callOnRequest([&]() -> Result<std::string> {
              ATTN_ASSIGN(const Json body, parseJson(text, "request", kRequestLimits));
              return reader.render(body);
            });
          },
          "request"_a);
}

/// Raises the request's failure, if it had one.
const StreamResult &resultOf(const Stream &stream) {
  const StreamResult &result = *withoutGil([&] { return stream.waitForResult(); });
  if (result.completion.reason == FinishReason::Failed)
    raise(PyExc_RuntimeError, result.completion.error);
  return result;
}

void bindStream(nb::module_ &module) {
  nb::class_<Stream>(module, "Stream")
      .def(
          "wait_for_piece",
          [](const Stream &stream, int time) { return stream.waitForPiece(milliseconds(time)); },
          "milliseconds"_a, nb::call_guard<WithoutGil>())
      .def(
          "wait_for_end",
          [](const Stream &stream, int time) {
            return stream.waitForResult(milliseconds(time)) != nullptr;
          },
          "milliseconds"_a, nb::call_guard<WithoutGil>())
      .def("take",
           [](Stream &stream) -> std::optional<Fields> {
             if (const std::optional<Piece> piece = stream.take())
               return describe(*piece);
             return {};
           })
      .def("cancel", &Stream::cancel)
      .def("completion", [](const Stream &stream) { return describe(resultOf(stream).completion); })
      .def(
          "watch",
          [](Stream &stream, int descriptor, bool pieces) {
            stream.watch(descriptor, pieces ? Stream::Event::PieceOrEnd : Stream::Event::End);
          },
          "descriptor"_a, "pieces"_a)
      .def("unwatch", &Stream::unwatch, "descriptor"_a)
      .def("embedding", [](const Stream &stream) { return resultOf(stream).completion.embedding; })
      .def(
          "logits",
          [](const Stream &stream) {
            // The array keeps the stream alive, and is the only user of this memory.
            auto &logits = const_cast<std::vector<float> &>(resultOf(stream).logits);
            return nb::ndarray<nb::numpy, float>(logits.data(), {logits.size()});
          },
          nb::rv_policy::reference_internal);
}

/// Stopping an engine waits for its step, which must not hold up Python's other threads.
struct OwnedEngine {
  std::optional<StreamingEngine> engine;

  explicit OwnedEngine(StreamingEngine created) : engine(std::move(created)) {}
  ~OwnedEngine() {
    const WithoutGil released;
    engine.reset();
  }
};

void bindEngine(nb::module_ &module) {
  nb::class_<OwnedEngine>(module, "Engine")
      .def(
          "__init__",
          [](OwnedEngine *self, const Model &model, const EngineOptions &options) {
            new (self) OwnedEngine(
                call(PyExc_RuntimeError, [&] { return StreamingEngine::create(model, options); }));
          },
          "model"_a, "options"_a)
      .def("options", [](const OwnedEngine &self) { return self.engine->engine().options(); })
      .def("device", [](const OwnedEngine &self) { return self.engine->engine().deviceName(); })
      .def("stats", [](const OwnedEngine &self) { return describe(self.engine->engine().stats()); })
      .def(
          "start",
          [](OwnedEngine &self, const Task &task) {
            return call(PyExc_ValueError, [&] { return self.engine->start(task); });
          },
          "task"_a)
      .def(
          "logits",
          [](OwnedEngine &self, std::vector<int32_t> tokens, int64_t rows) {
            return call(PyExc_ValueError,
                        [&] { return self.engine->logits(std::move(tokens), rows); });
          },
          "tokens"_a, "rows"_a);
}

void bindCompiler(nb::module_ &module) {
  module.def(
      "needs_compiling",
      [](const nb::bytes &model) { return needsCompiling(std::string(view(model))); }, "model"_a);
  module.def("compiler_command", [] {
    std::vector<nb::bytes> words;
    for (const std::string &word : call(PyExc_FileNotFoundError, compilerCommand))
      words.emplace_back(word.data(), word.size());
    return words;
  });
}

} // namespace
} // namespace attnrt::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  using namespace attnrt::python;
  // What a daemon thread holds at exit is never freed, and that is no fault of the program's.
  nanobind::set_leak_warnings(false);
  module.def("version", &attnrt::version);
  bindCompiler(module);
  bindEngineOptions(module);
  bindModel(module);
  bindReader(module);
  bindStream(module);
  bindEngine(module);
}
