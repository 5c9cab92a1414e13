// Models, their tokenizers and chat templates.

#include "attnrt/chat.h"
#include "runtime/c/handles.h"

using namespace attnrt;
using namespace attnrt::c;

attnrt_error *attnrt_model_open(const char *path, attnrt_model **model) {
  return guarded({{"path", path}, {"model", model}}, [&]() -> Status {
    ATTN_ASSIGN(Model opened, Model::open(path));
    *model = new attnrt_model{std::move(opened)};
    return {};
  });
}

void attnrt_model_free(attnrt_model *model) { delete model; }

attnrt_error *attnrt_model_check(const attnrt_model *model) {
  return guarded({{"model", model}}, [&] { return model->model.checkWeights(); });
}

const char *attnrt_model_type(const attnrt_model *model) {
  return model->model.info().modelType.c_str();
}

const int32_t *attnrt_model_stop_ids(const attnrt_model *model, size_t *count) {
  return lend(model->model.info().stopIds, count);
}

int64_t attnrt_model_get(const attnrt_model *model, int key) {
  const ModelInfo &info = model->model.info();
  switch (key) {
  case ATTNRT_MODEL_VOCAB_SIZE:
    return info.vocabSize;
  case ATTNRT_MODEL_CONTEXT:
    return info.contextLength;
  case ATTNRT_MODEL_LAYERS:
    return std::ssize(info.layers);
  case ATTNRT_MODEL_PARAMETERS:
    return info.parameters();
  case ATTNRT_MODEL_FILE_BYTES:
    return info.fileBytes;
  case ATTNRT_MODEL_HAS_TOKENIZER:
    return info.hasTokenizer;
  case ATTNRT_MODEL_HAS_CHAT_TEMPLATE:
    return info.hasChatTemplate;
  case ATTNRT_MODEL_HAS_RANDOM_WEIGHTS:
    return info.randomWeights;
  case ATTNRT_MODEL_EMBEDDING_DIMENSIONS:
    return info.embedding ? info.embedding->dimensions : 0;
  default:
    return -1;
  }
}

attnrt_error *attnrt_tokenize(const attnrt_model *model, const char *text, size_t length,
                              bool add_special_tokens, int32_t **tokens, size_t *count) {
  return guarded(
      {{"model", model}, {"text", text, length}, {"tokens", tokens}, {"count", count}}, [&] {
        return giveTokens(model->model.encode({text, length}, add_special_tokens), tokens, count);
      });
}

attnrt_error *attnrt_detokenize(const attnrt_model *model, const int32_t *tokens, size_t count,
                                bool skip_special_tokens, char **text, size_t *length) {
  return guarded({{"model", model}, {"tokens", tokens, count}, {"text", text}}, [&] {
    return giveText(model->model.decode({tokens, count}, skip_special_tokens), text, length);
  });
}

attnrt_error *attnrt_conversation_create(attnrt_conversation **conversation) {
  return guarded({{"conversation", conversation}}, [&] {
    *conversation = new attnrt_conversation;
    return Status();
  });
}

void attnrt_conversation_free(attnrt_conversation *conversation) { delete conversation; }

attnrt_error *attnrt_conversation_add(attnrt_conversation *conversation, const char *role,
                                      const char *content) {
  return guarded({{"conversation", conversation}, {"role", role}, {"content", content}}, [&] {
    conversation->conversation.messages.push_back({role, content});
    return Status();
  });
}

attnrt_error *attnrt_conversation_set_json(attnrt_conversation *conversation, int part,
                                           const char *json) {
  return guarded({{"conversation", conversation}, {"json", json}}, [&]() -> Status {
    if (part == ATTNRT_JSON_MESSAGES)
      conversation->conversation.messagesJson = json;
    else if (part == ATTNRT_JSON_TOOLS)
      conversation->conversation.toolsJson = json;
    else if (part == ATTNRT_JSON_VARIABLES)
      conversation->conversation.variablesJson = json;
    else
      return fail("a conversation has no part {}; expected an ATTNRT_JSON_ value", part);
    return {};
  });
}

void attnrt_conversation_set_generation_prompt(attnrt_conversation *conversation, bool add) {
  conversation->conversation.addGenerationPrompt = add;
}

void attnrt_conversation_set_continue_final(attnrt_conversation *conversation, bool go_on) {
  conversation->conversation.continueFinalMessage = go_on;
}

void attnrt_conversation_set_trust_special_tokens(attnrt_conversation *conversation, bool trust) {
  conversation->conversation.trustSpecialTokens = trust;
}

attnrt_error *attnrt_chat_template_create(const attnrt_model *model, const char *source,
                                          attnrt_chat_template **chat) {
  return guarded({{"model", model}, {"chat", chat}}, [&]() -> Status {
    ATTN_ASSIGN(ChatTemplate parsed, source ? ChatTemplate::create(model->model, source)
                                            : ChatTemplate::create(model->model));
    *chat = new attnrt_chat_template{std::move(parsed)};
    return {};
  });
}

void attnrt_chat_template_free(attnrt_chat_template *chat) { delete chat; }

attnrt_error *attnrt_chat_render(const attnrt_chat_template *chat,
                                 const attnrt_conversation *conversation, char **text,
                                 size_t *length) {
  return guarded({{"chat", chat}, {"conversation", conversation}, {"text", text}}, [&] {
    return giveText(chat->chat.render(conversation->conversation), text, length);
  });
}

attnrt_error *attnrt_chat_tokenize(const attnrt_chat_template *chat,
                                   const attnrt_conversation *conversation, int32_t **tokens,
                                   size_t *count) {
  return guarded(
      {{"chat", chat}, {"conversation", conversation}, {"tokens", tokens}, {"count", count}},
      [&] { return giveTokens(chat->chat.encode(conversation->conversation), tokens, count); });
}
