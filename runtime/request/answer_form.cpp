#include "runtime/request/answer_form.h"

#include "runtime/calls/channels.h"
#include "runtime/grammar/call_grammar.h"
#include "runtime/grammar/json_grammar.h"
#include "runtime/grammar/time_limit.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace attnrt {
namespace {

using grammar::Refusal;
using grammar::Tool;
using Mode = ToolChoice::Mode;

constexpr size_t kMaxTools = 512;
constexpr size_t kMaxNameBytes = 128;
/// Enough to hold what a template writes to start an answer.
constexpr size_t kPromptEndTokens = 32;
constexpr JsonLimits kSchemaLimits = {.maxBytes = grammar::kMaxSourceBytes,
                                      .keepLongIntegers = true};

/// Of a tool or an output's form. Errors that name no place get this one.
Error blame(const std::string &parameter, Error error) {
  if (error.parameter.empty())
    error.parameter = parameter;
  error.message = fmt::format("'{}': {}", error.parameter, error.message);
  if (error.code.empty())
    error.code = "invalid_value";
  return error;
}

/// Every format must be able to hold it as it is.
bool isUsableName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::none_of(name, [](char byte) {
    return static_cast<unsigned char>(byte) < ' ' ||
           std::string_view(R"("\<>[]{})").find(byte) != std::string_view::npos;
  });
}

/// Those that may be called. They point into `request`.
Result<std::vector<Tool>> readTools(const Json &request, const ToolChoice &choice, Task &task) {
  static const Json kNoArguments = Json::object();
  static const Json kInput = {{"properties", {{"input", {{"type", "string"}}}}},
                              {"required", Json::array({"input"})}};
  const JsonField root(request, "");
  std::vector<Tool> tools;
  std::set<std::string> names;
  for (const JsonField &entry : root["tools"].elements(kMaxTools)) {
    const bool isCustom = entry["type"].is("custom");
    const JsonField tool = isCustom            ? entry["custom"]
                           : entry["function"] ? entry["function"]
                                               : entry;
    const JsonField parameters = tool["parameters"];
    std::string name = tool["name"].text();
    if (!isUsableName(name))
      tool["name"].reject(
          fmt::format("expected 1 to {} bytes without quotes, brackets, backslashes "
                      "or control characters",
                      kMaxNameBytes));
    else if (!names.insert(name).second)
      tool["name"].reject("an earlier tool has that name");
    if (isCustom)
      task.customTools.push_back(name);
    if (choice.names.empty() || std::ranges::count(choice.names, name) > 0)
      tools.push_back({std::move(name),
                       isCustom     ? &kInput
                       : parameters ? parameters.json()
                                    : &kNoArguments,
                       tool["strict"].boolean(false), parameters.path()});
  }
  ATTN_TRY(root.status());
  for (const std::string &name : choice.names)
    if (!names.contains(name))
      return blame("tool_choice", fail("there is no tool named {}", quote(name)));
  return tools;
}

/// Throws a Refusal too.
Result<std::string> grammarOf(const OutputForm &form) {
  using Kind = OutputForm::Kind;
  if (std::ssize(form.source) > grammar::kMaxSourceBytes)
    return fail("it has {} bytes; the limit is {}", form.source.size(), grammar::kMaxSourceBytes);
  if (form.kind == Kind::Grammar)
    return form.source;
  grammar::Rules rules;
  if (form.kind == Kind::Regex) {
    ATTN_ASSIGN(const grammar::Phrase pattern, grammar::translateRegex(form.source, {}));
    return rules.write(rules.anyOf({pattern}));
  }
  ATTN_ASSIGN(const Json source, parseJson(form.source, "schema", kSchemaLimits));
  grammar::Phrase root;
  if (form.kind == Kind::Choice) {
    root = rules.anyText(source.get<std::vector<std::string>>());
  } else {
    grammar::Schema schema(source, /*isStrict=*/true);
    root = grammar::JsonGrammar(schema, rules).value(schema.top());
  }
  if (!rules.matchesAnything(root))
    return fail("no value satisfies it");
  return rules.write(root);
}

/// A template may open the reasoning, or open and close it to turn it off.
Status findReasoning(AnswerSyntax &syntax, const ReasoningTags &tags, const Task &task,
                     const Model &model, bool hasForm) {
  const std::span<const int32_t> ids = task.prompts.front().ids;
  ATTN_ASSIGN(std::string end, model.decode(ids.last(std::min(ids.size(), kPromptEndTokens)),
                                            /*skipSpecialTokens=*/false));
  // A form's line ends are its own.
  syntax.startsAfterReasoning = end.ends_with(tags.closing) && !hasForm;
  end.erase(end.find_last_not_of(" \n") + 1);
  syntax.startsInReasoning = end.ends_with(tags.opening);
  if (syntax.startsInReasoning || (task.settings.startsMessage && !end.ends_with(tags.closing)))
    syntax.reasoning = tags;
  return {};
}

/// A template may end its calls with a token that stops the model, which is then no part of them.
CallFormat upToStop(CallFormat format, const Model &model) {
  for (const int32_t id : model.info().stopIds)
    if (const std::string stop = model.tokenBytes(id); !stop.empty())
      format.closing.resize(std::min(format.closing.find(stop), format.closing.size()));
  return format;
}

Status findSpecialIds(AnswerSyntax &syntax, const Model &model) {
  std::string texts;
  if (syntax.reasoning)
    texts = syntax.reasoning->opening + syntax.reasoning->closing;
  if (syntax.inChannels)
    texts = fmt::to_string(fmt::join(channels::kMarkers, ""));
  if (!syntax.triggers.empty())
    texts += syntax.format.example() + syntax.format.between;
  ATTN_ASSIGN(const std::vector<int32_t> ids, model.encode(texts, /*addSpecialTokens=*/false));
  for (const int32_t id : ids)
    if (model.tokenBytes(id, /*skipSpecialTokens=*/true).empty() &&
        std::ranges::count(model.info().stopIds, id) == 0)
      syntax.specialIds.push_back(id);
  return {};
}

/// Adds the grammar for the tools, if they need one.
Status addCalls(grammar::Sources &sources, AnswerSyntax &syntax, Task &task,
                const RequestOptions &options, const AnswerStyle &style, const Model &model) {
  const ToolChoice &choice = options.toolChoice;
  const bool hasTools = task.isChat && !options.conversation.toolsJson.empty();
  const bool hasForm = options.output.kind != OutputForm::Kind::Free;
  Json request = {{"tools", Json::array()}};
  if (hasTools && !options.rawText) {
    ATTN_ASSIGN(request["tools"],
                parseJson(options.conversation.toolsJson, "tools", kSchemaLimits));
  }
  if (request["tools"].empty() && choice.mode == Mode::Required)
    return blame("tool_choice", fail("a call is required, which needs tools, and raw_text off"));
  if (request["tools"].empty() || (choice.mode == Mode::None && (hasForm || !style.calls)))
    return {};
  if (style.inChannels && !syntax.inChannels)
    return choice.mode != Mode::Required
               ? Status()
               : blame("tool_choice",
                       fail("this model cannot call within a message that it continues"));
  if (!style.calls)
    return Error{.message = "the chat template writes calls in a way that is not understood; set "
                            "raw_text to get them as text, or give another template",
                 .code = "unsupported_parameter"};
  ATTN_ASSIGN(const std::vector<Tool> tools, readTools(request, choice, task));
  std::vector<AnswerSyntax::Trigger> triggers = grammar::triggersFor(style, tools);
  if (choice.mode == Mode::None) {
    sources.choices.push_back({grammar::noCallGrammar(syntax, triggers)});
    return {};
  }
  syntax.format = upToStop(*style.calls, model);
  syntax.triggers = std::move(triggers);
  syntax.callIsRequired = choice.mode == Mode::Required;
  syntax.callsComeAlone = hasForm || syntax.callIsRequired;
  sources.choices.push_back(
      {grammar::callGrammar(syntax, tools, options.parallelToolCalls && !choice.once)});
  return {};
}

/// Turns what writing or compiling a grammar throws into an error that names its parameter.
template <class Work>
Status about(const std::string &parameter, const Work &work) {
  try {
    Status done = work();
    if (done || !done.error().parameter.empty())
      return done;
    return blame(parameter, done.error());
  } catch (const Refusal &refusal) {
    return blame(parameter, refusal.error);
  } catch (const grammar::OutOfTime &) {
    return blame(parameter, fail("compiling its grammar would take over {} s; simplify it",
                                 grammar::kCompileSeconds));
  }
}

} // namespace

Status shapeAnswer(Task &task, const RequestOptions &options, const AnswerStyle &style,
                   const Model &model, const grammar::Compiler &compiler) {
  const OutputForm &form = options.output;
  const bool hasForm = form.kind != OutputForm::Kind::Free;
  if (hasForm && !model.info().hasTokenizer)
    return blame(form.parameter, fail("{} has no tokenizer, so its output is no text to constrain",
                                      model.info().path));
  if (hasForm || (task.isChat && !options.conversation.toolsJson.empty()))
    compiler.prepare(); // which is no grammar's fault, so it comes before the limit

  const grammar::TimeLimit limit(grammar::kCompileSeconds);
  AnswerSyntax syntax;
  grammar::Sources sources;
  if (style.reasoning && !options.rawText)
    ATTN_TRY(findReasoning(syntax, *style.reasoning, task, model, hasForm));
  syntax.inChannels = style.inChannels && !options.rawText && task.settings.startsMessage;
  ATTN_TRY(about("tools", [&] { return addCalls(sources, syntax, task, options, style, model); }));
  if (hasForm && options.toolChoice.mode != Mode::Required) {
    ATTN_TRY(about(form.parameter, [&]() -> Status {
      ATTN_ASSIGN(std::string text, grammarOf(form));
      sources.choices.push_back({grammar::beforeTextGrammar(syntax), std::move(text)});
      return {};
    }));
    task.settings.startsMessage = false; // a first space is the grammar's
  }
  if (syntax.reasoning || syntax.startsAfterReasoning || syntax.inChannels ||
      !syntax.triggers.empty()) {
    ATTN_TRY(findSpecialIds(syntax, model));
    task.settings.syntax = std::make_shared<const AnswerSyntax>(syntax);
  }
  if (sources.choices.empty())
    return {};
  sources.prefix = grammar::reasoningGrammar(syntax);
  sources.specialIds = syntax.specialIds;
  return about(hasForm ? form.parameter : "tools", [&]() -> Status {
    ATTN_ASSIGN(task.settings.constraint, compiler.compile(sources));
    return {};
  });
}

} // namespace attnrt
