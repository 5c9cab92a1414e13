// A flag for each option of a request.

#include "tools/common/request_flags.h"

#include "runtime/request/option_table.h"
#include "runtime/support/files.h"
#include "tools/common/flags.h"

#include <CLI/App.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace attnrt::tool {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 20;

std::string flagsOf(const RequestOption &option) {
  if (!option.flags.empty())
    return std::string(option.flags);
  std::string flag = fmt::format("--{}", option.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

const char *placeholderOf(const RequestOption &option) {
  if (option.flagNamesFile)
    return "FILE";
  switch (option.type) {
  case OptionType::Integer:
    return "N";
  case OptionType::Number:
    return "X";
  case OptionType::Ids:
    return "IDS";
  case OptionType::Object:
  case OptionType::Array:
    return "JSON";
  case OptionType::Switch:
  case OptionType::Text:
  case OptionType::Texts:
  case OptionType::TextOrObject:
    break;
  }
  return "TEXT";
}

Json parseArgument(const RequestOption &option, std::string_view flag, const std::string &text) {
  const auto [least, most] = option.range;
  if (option.type == OptionType::Number)
    return parseNumber(flag, text, least, most);
  if (option.type == OptionType::Integer && (text.starts_with('-') || most <= 0x1p63))
    return parseNumber(flag, text, wholeBound(least), wholeBound(most));
  if (option.type == OptionType::Integer)
    return parseNumber<uint64_t>(flag, text, 0, UINT64_MAX);
  if (option.type == OptionType::Ids)
    return parseList(flag, text, 0, INT32_MAX);
  if (option.flagNamesFile) {
    Result<std::string> content = readTextFile(text, kMaxFileBytes);
    if (!content)
      refuse(fmt::format("{}: {}", flag, content.error().message));
    if (content->empty())
      refuse(fmt::format("{}: {} is empty", flag, text));
    return *std::move(content);
  }
  if (!isValidUtf8(text))
    refuse(fmt::format("{}: expected UTF-8, found {}", flag, quote(text)));
  if (option.type == OptionType::Text || option.type == OptionType::Texts ||
      (option.type == OptionType::TextOrObject && !text.starts_with('{')))
    return text;
  Result<Json> parsed = parseJson(text, flag, kRequestLimits);
  if (!parsed)
    refuse(parsed.error().message);
  return *std::move(parsed);
}

void setOption(RequestFlags &flags, const RequestOption &option, std::string_view flag,
               const Json &value) {
  const std::string name(option.name);
  if (const Status valid = RequestOptions(ModelInfo()).set({{name, value}}); !valid)
    refuse(fmt::format("{}: {}", flag, valid.error().message));
  Json options = *parseJson(flags.options, "", kRequestLimits);
  if (option.type == OptionType::Texts)
    options[name].push_back(value);
  else
    options[name] = value;
  flags.options = toText(options);
}

void warnOfIdleFilters(const Json &options, const Sampling &sampling) {
  if (sampling.temperature != 0 || options.contains("temperature"))
    return;
  for (const auto &[name, value] : options.items())
    if (const RequestOption &option = *findOption(name); option.needsTemperature)
      warn(fmt::format("this plan is greedy by default, so {} needs --temperature",
                       flagsOf(option)));
}

} // namespace

void Flags::addRequestFlag(RequestFlags &flags, const RequestOption &option) {
  const std::string names = flagsOf(option);
  const std::string flag = names.substr(names.find("--"));
  const std::string help(option.help);
  if (option.type == OptionType::Switch)
    app_->add_flag_function(
        names, [&, flag](int64_t count) { setOption(flags, option, flag, count > 0); }, help);
  else
    addValue(names, placeholderOf(option), help, [&, flag](const std::string &text) {
      if (!isFollower()) // which may not have the file that a flag names
        setOption(flags, option, flag, parseArgument(option, flag, text));
    });
}

void Flags::addRequestFlags(RequestFlags &flags, bool shapesReplies) {
  startGroup(kGenerationGroup);
  for (const RequestOption &option : requestOptions())
    if (option.kind == OptionKind::Checkpoint || option.kind == OptionKind::Generation ||
        (option.kind == OptionKind::Reply && shapesReplies))
      addRequestFlag(flags, option);
  startGroup(kChatGroup);
  addPath("--chat-template", "FILE", flags.chatTemplateFile,
          "A Jinja template, instead of the model's");
  for (const RequestOption &option : requestOptions())
    if (option.kind == OptionKind::Chat)
      addRequestFlag(flags, option);
}

Result<TaskReader> RequestFlags::reader(const Model &model, int64_t context,
                                        std::optional<ClientLimits> limits) const {
  TaskReader::Setup setup = {context, RequestOptions(model.info()), std::nullopt, limits};
  ATTN_ASSIGN(const Json given, parseJson(options, "", kRequestLimits));
  ATTN_TRY(setup.defaults->set(given));
  if (!limits) // a client may bring the temperature
    warnOfIdleFilters(given, *setup.defaults->request.sampling);
  if (!chatTemplateFile.empty()) {
    ATTN_ASSIGN(const std::string source, readTextFile(chatTemplateFile, kMaxChatTemplateBytes));
    ATTN_ASSIGN(setup.chatTemplate, ChatTemplate::create(model, source, chatTemplateFile));
  }
  return TaskReader(model, std::move(setup));
}

} // namespace attnrt::tool
