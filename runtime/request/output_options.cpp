#include "runtime/request/output_options.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace attnrt {
namespace {

using Kind = OutputForm::Kind;

constexpr const char *kAnyObject = R"({"type": "object"})";

/// readOptions starts each request without a parameter, so one that is there is the same request's.
void setForm(RequestOptions &options, const JsonField &field, Kind kind, std::string source) {
  OutputForm &form = options.output;
  if (form.kind != Kind::Free && !form.parameter.empty() && kind != Kind::Free)
    field.reject(fmt::format("'{}' constrains the answer too; give only one", form.parameter));
  if (form.kind == Kind::Free || kind != Kind::Free || form.parameter.empty())
    form = {kind, std::move(source), field.path()};
}

std::string toolNameOf(const JsonField &tool) {
  const JsonField inner = tool[tool["type"].is("custom") ? "custom" : "function"];
  return (inner ? inner : tool)["name"].text();
}

void readChoice(const OptionValue &value, RequestOptions &options) {
  Json choices = Json::array();
  for (const JsonField &choice : value.field.elements())
    choices.push_back(choice.text());
  setForm(options, value.field, Kind::Choice, toText(choices));
}

} // namespace

void readJsonSchema(const OptionValue &value, RequestOptions &options) {
  const JsonField &field = value.field;
  if (field.isText() || field.isObject())
    setForm(options, field, Kind::JsonSchema,
            field.isText() ? field.text() : toText(*field.json()));
  else
    field.reject("expected a JSON Schema, as an object");
}

void readRegex(const OptionValue &value, RequestOptions &options) {
  setForm(options, value.field, Kind::Regex, value.field.text());
}

void readGrammar(const OptionValue &value, RequestOptions &options) {
  std::string source = value.field.text();
  const Kind kind = source.empty() ? Kind::Free : Kind::Grammar; // as in llama.cpp
  setForm(options, value.field, kind, std::move(source));
}

void readResponseFormat(const OptionValue &value, RequestOptions &options) {
  const JsonField &format = value.field;
  const JsonField type = format["type"];
  if (type.is("text"))
    setForm(options, format, Kind::Free, "");
  else if (type.is("json_schema"))
    readJsonSchema({format["json_schema"]["schema"]}, options);
  else if (type.is("json_object") && format["schema"]) // llama.cpp's
    readJsonSchema({format["schema"]}, options);
  else if (type.is("json_object"))
    setForm(options, format, Kind::JsonSchema, kAnyObject);
  else
    type.reject(R"(expected "text", "json_object" or "json_schema")");
}

void readStructuredOutputs(const OptionValue &value, RequestOptions &options) {
  for (const std::string &key : value.field.keys()) {
    const JsonField field = value.field[key];
    if (!field || field.equals("false"))
      continue;
    if (key == "json")
      readJsonSchema({field}, options);
    else if (key == "regex")
      readRegex({field}, options);
    else if (key == "grammar")
      readGrammar({field}, options);
    else if (key == "choice")
      readChoice({field}, options);
    else if (key == "json_object" && field.boolean(false))
      setForm(options, field, Kind::JsonSchema, kAnyObject);
    else if (key != "disable_any_whitespace") // which is always so
      field.reject("it is not supported; expected json, json_object, regex, grammar or choice",
                   "unsupported_parameter");
  }
}

void readToolChoice(const OptionValue &value, RequestOptions &options) {
  using Mode = ToolChoice::Mode;
  const JsonField &field = value.field;
  ToolChoice &choice = options.toolChoice = {};
  if (field.isObject() && !field["type"].is("allowed_tools")) {
    choice = {Mode::Required, {toolNameOf(field)}, /*once=*/true};
    return;
  }
  const JsonField mode = field.isObject() ? field["allowed_tools"]["mode"] : field;
  choice.mode = mode.is("required") ? Mode::Required : mode.is("none") ? Mode::None : Mode::Auto;
  if (choice.mode == Mode::Auto && !mode.is("auto"))
    mode.reject(R"(expected "auto", "none", "required", or an object that names a tool)");
  if (!field.isObject())
    return;
  const JsonField tools = field["allowed_tools"]["tools"];
  for (const JsonField &tool : tools.elements())
    choice.names.push_back(toolNameOf(tool));
  if (choice.names.empty())
    tools.reject("expected at least one tool");
}

} // namespace attnrt
