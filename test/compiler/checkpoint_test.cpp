#include "compiler/checkpoint/checkpoint.h"
#include "compiler/checkpoint/text.h"
#include "test/compiler/folder.h"

#include <fmt/format.h>

namespace attnc::test {
namespace {

namespace fs = std::filesystem;

const std::string kTable(kEmbeddingTensor);
const std::string kHead(kOutputTensor);
const std::vector<int64_t> kOne = {1};

class Weights : public FolderTest {
protected:
  Checkpoint open(const std::vector<Entry> &entries) {
    save("model.safetensors", safetensors(entries));
    return valueOf(Checkpoint::open(folder));
  }

  static std::string contents(Checkpoint &checkpoint, const std::string &name) {
    const StoredTensor tensor = valueOf(checkpoint.use(name, kOne));
    std::string bytes(tensor.bytes, 0);
    EXPECT_TRUE(tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }
};

TEST_F(Weights, RefusesDamagedFiles) {
  const auto with = [](const std::string &shape, const std::string &offsets) {
    return R"("w": {"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}";
  };
  const auto file = [](const std::string &entries) {
    return safetensors("{" + entries + "}", "12345678");
  };
  const std::pair<std::string, const char *> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"},
      {"GGUF and so on", "a GGUF file"},
      {"PK\3\4 and so on", "a PyTorch file"},
      {std::string(16, '\xFF'), "cannot hold its header"},
      {safetensors("[]", ""), "expected an object"},
      {file("\"w\": 1"), "'w' lacks a valid"},
      {file(with("[-2]", "[0, 8]")), "'w' lacks a valid"},
      {file(with("[2]", "[8, 0]")), "'w' lacks a valid"},
      {file(with("[2]", "[0, 18446744073709551615]")), "'w' lacks a valid"},
      {file(with("[3]", "[0, 12]")), "'w' ends 4 bytes after the file"},
      {file(with("[1]", "[0, 8]")), "not the size of its dtype and shape"},
      {file(with("[4611686018427387906]", "[0, 8]")), "not the size of its dtype and shape"},
      {file(with("[2]", "[0, 8]") + ", \"v" + with("[1]", "[4, 8]").substr(2)), "overlap"},
  };
  for (const auto &[bytes, message] : cases)
    EXPECT_TRUE(failsWith(readSafetensors(save("model.safetensors", bytes)), message));

  const std::string whole = file(with("[2]", "[0, 8]"));
  EXPECT_TRUE(readSafetensors(save("model.safetensors", whole)));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_TRUE(failsWith(readSafetensors(save("cut", whole.substr(0, size))), "cut short"));
}

TEST_F(Weights, SaysWhatIsNeededInsteadOfOtherFormats) {
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "--checkpoint DIR, or benchmark with --random-"));
  for (const auto &[name, advice] : {std::pair{"pytorch_model.bin", "save_pretrained"},
                                     {"model-q4.gguf", "is GGUF"},
                                     {"adapter_model.safetensors", "give it with --lora"},
                                     {"model-00001-of-00002.safetensors", "the index"}}) {
    const fs::path path = save(name, "x");
    EXPECT_TRUE(failsWith(Checkpoint::open(folder), advice));
    fs::remove(path);
  }
}

TEST_F(Weights, RefusesAnAdapterInAnyForm) {
  save("model.safetensors",
       safetensors({{"model.layers.0.mlp.up_proj.lora_A.weight", "[1]", "1234"}}));
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "lora_A.weight' is an adapter's"));
  open({{kTable, "[1]", "base"}});
  save("adapter_config.json", "{}");
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "would be compiled without this adapter"));
  fs::remove(folder / "model.safetensors");
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "has an adapter, not a whole model"));
}

TEST_F(Weights, LooksThroughWrappers) {
  const std::string norm = "model.layers.0.input_layernorm.weight";
  for (const std::string prefix :
       {"_orig_mod.", "module.", "base_model.model.", "module._orig_mod.base_model.model."})
    for (const char *model : {"model.", ""}) {
      Checkpoint checkpoint =
          open({{prefix + model + "embed_tokens.weight", "[1]", "rows"},
                {prefix + model + "layers.0._checkpoint_wrapped_module.input_layernorm.weight",
                 "[1]", "gain"},
                {prefix + kHead, "[1]", "head"}});
      EXPECT_EQ(contents(checkpoint, kTable) + contents(checkpoint, norm) +
                    contents(checkpoint, kHead),
                "rowsgainhead");
    }
  save("model.safetensors",
       safetensors({{kHead, "[1]", "this"}, {"module." + kHead, "[1]", "that"}}));
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "are both the model's 'lm_head.weight'"));
}

TEST_F(Weights, FollowsTheIndexThroughLinks) {
  const std::string index = "model.safetensors.index.json";
  save(index, R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
  save("1.safetensors", safetensors({{"a", "[1]", "aaaa"}, {"b", "[1]", "old!"}}));
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "2.safetensors: this shard is missing"));
  fs::create_symlink(save("blob", safetensors({{"a", "[1]", "old!"}, {"b", "[1]", "bbbb"}})),
                     folder / "2.safetensors");
  Checkpoint checkpoint = valueOf(Checkpoint::open(folder));
  EXPECT_EQ(contents(checkpoint, "a"), "aaaa");
  EXPECT_EQ(contents(checkpoint, "b"), "bbbb");

  save(index, R"({"weight_map": {"a": "x/../../1.safetensors"}})");
  EXPECT_TRUE(failsWith(Checkpoint::open(folder), "a file in the checkpoint's folder"));
}

TEST_F(Weights, ChecksATensorWhenItIsUsed) {
  Checkpoint checkpoint = open({{"w", "[2]", "abcd", "BF16"}, {"q", "[1]", "x", "F8_E4M3"}});
  EXPECT_EQ(checkpoint.typeOf("w"), attnrt::WeightType::BF16);
  EXPECT_TRUE(failsWith(checkpoint.use("w", kOne), "'w' has shape [2]; expected [1]"));
  EXPECT_TRUE(failsWith(checkpoint.use("q", kOne), "'q' has dtype F8_E4M3"));
  EXPECT_TRUE(failsWith(checkpoint.use(kHead, kOne), "tie_word_embeddings=true"));
}

TEST_F(Weights, TiesAsTransformersDoes) {
  const Entry table = {kTable, "[1]", "same"};
  const Entry head = {kHead, "[1]", "same"};
  for (const std::vector<Entry> &entries : std::vector<std::vector<Entry>>{
           {table}, {head}, {table, head}, {{"embed_tokens.weight", "[1]", "same"}}}) {
    Checkpoint checkpoint = open(entries);
    EXPECT_TRUE(valueOf(checkpoint.tieEmbeddings()));
    EXPECT_EQ(contents(checkpoint, kTable), "same");
    EXPECT_TRUE(checkpoint.checkUnused(warn));
  }
  EXPECT_EQ(warnings, "");
  EXPECT_FALSE(valueOf(open({table, {kHead, "[1]", "else"}}).tieEmbeddings()));
}

TEST_F(Weights, RefusesOnlyUnusedTensorsThatWouldChangeTheResult) {
  const auto check = [&](const std::string &extra) {
    const std::string used = "model.layers.1.self_attn.q_proj.weight";
    Checkpoint checkpoint = open({{used, "[1]", "1234"}, {extra, "[1]", "1234"}});
    EXPECT_TRUE(checkpoint.use(used, kOne));
    return checkpoint.checkUnused(warn);
  };
  for (const char *name :
       {"model.layers.1.self_attn.q_proj.bias", "model.layers.1.self_attn.q_norm.weight",
        "lm_head.bias", "model.layers.1.self_attn.sinks", "model.layers.1.self_attn.g_proj.weight"})
    EXPECT_TRUE(failsWith(check(name), name));
  EXPECT_TRUE(check("model.layers.1.self_attn.rotary_emb.inv_freq"));
  EXPECT_EQ(warnings, "");
  EXPECT_TRUE(check("model.layers.10.self_attn.q_proj.bias"));
  EXPECT_TRUE(mentions(warnings, "does not use tensor 'model.layers.10."));
}

class Text : public FolderTest {
protected:
  attnrt::Result<attnrt::fb::TextT> read(const std::string &config = "{}") {
    return readText(folder, valueOf(attnrt::JsonField::read(save("config.json", config))), 100,
                    warn);
  }
};

TEST_F(Text, EveryListedIdStops) {
  using Ids = std::vector<int32_t>;
  EXPECT_EQ(valueOf(read()).stop_ids, Ids{});
  EXPECT_TRUE(mentions(warnings, "no tokenizer.json"));
  EXPECT_EQ(valueOf(read(R"({"eos_token_id": 7})")).stop_ids, Ids{7});
  save("generation_config.json", R"({"eos_token_id": [5, 8, 9, 100]})");
  EXPECT_EQ(valueOf(read(R"({"eos_token_id": [8, 0]})")).stop_ids, (Ids{5, 8, 9, 0}));
  EXPECT_TRUE(mentions(warnings, "'eos_token_id[3]' is 100"));
  EXPECT_TRUE(failsWith(read(R"({"eos_token_id": "</s>"})"), "config.json: 'eos_token_id'"));
}

TEST_F(Text, TheTokenizersEndStopsToo) {
  using Ids = std::vector<int32_t>;
  save("tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
      "added_tokens": [{"id": 2, "content": "<|im_end|>", "special": true}]})");
  save("tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  EXPECT_EQ(valueOf(read(R"({"eos_token_id": 1})")).stop_ids, (Ids{1, 2}));
  EXPECT_EQ(valueOf(read(R"({"eos_token_id": [2, 1]})")).stop_ids, (Ids{2, 1}));
  EXPECT_EQ(valueOf(read()).stop_ids, Ids{2});
}

TEST_F(Text, WarnsOfSettingsThatAreNotApplied) {
  for (const auto &[key, value] : {std::pair<std::string, std::string>{"max_time", "2.5"},
                                   {"encoder_repetition_penalty", "1.5"},
                                   {"encoder_no_repeat_ngram_size", "3"},
                                   {"exponential_decay_length_penalty", "[8, 1.5]"},
                                   {"watermarking_config", R"({"bias": 2})"},
                                   {"token_healing", "true"}}) {
    save("generation_config.json", fmt::format(R"({{"{}": {}}})", key, value));
    EXPECT_TRUE(read());
    EXPECT_TRUE(mentions(warnings, "'" + key + "' is"));
  }
  warnings.clear();
  save("generation_config.json", R"({"encoder_repetition_penalty": 1.0, "token_healing": false})");
  EXPECT_TRUE(read());
  EXPECT_FALSE(mentions(warnings, "does not apply"));
}

TEST_F(Text, SamplesOnlyWithDoSample) {
  save("generation_config.json", R"({"temperature": 0.5, "repetition_penalty": 1.5})");
  EXPECT_EQ(valueOf(read()).request_defaults,
            R"({"temperature":0.0,"top_k":0,"top_p":1.0,"min_p":0.0,"repetition_penalty":1.5})");
  save("generation_config.json", R"({"do_sample": true, "top_p": 0.6, "num_beams": 4})");
  EXPECT_EQ(valueOf(read()).request_defaults,
            R"({"temperature":1.0,"top_k":50,"top_p":0.6,"min_p":0.0,"repetition_penalty":1.0})");
  EXPECT_TRUE(mentions(warnings, "'num_beams' is 4"));
  save("generation_config.json", R"({"top_p": 2})");
  EXPECT_TRUE(failsWith(read(), "generation_config.json: 'top_p' is 2"));
}

TEST_F(Text, TemplateFileComesFirst) {
  save("chat_template.json", R"({"chat_template": "the processor's"})");
  EXPECT_EQ(valueOf(read()).chat_template, "the processor's");
  save("tokenizer_config.json", R"({"chat_template":
      [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
  attnrt::fb::TextT text = valueOf(read());
  EXPECT_EQ(text.chat_template + " " + text.tool_chat_template, "plain tools");
  save("chat_template.jinja", "\xEF\xBB\xBFone\r\n\r\ntwo");
  text = valueOf(read());
  EXPECT_EQ(text.chat_template + text.tool_chat_template, "one\n\ntwo");
}

TEST_F(Text, NamedTokens) {
  save("special_tokens_map.json", R"({"bos_token": "<old>", "eos_token": "</s>"})");
  save("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "added_tokens_decoder": {},
      "add_bos_token": true, "pad_token": "<pad>", "unk_token": null})");
  const attnrt::fb::TextT text = valueOf(read());
  EXPECT_EQ(text.bos_token + text.eos_token, "<s></s>");
  ASSERT_EQ(text.other_tokens.size(), 1);
  EXPECT_EQ(text.other_tokens[0]->name + text.other_tokens[0]->text, "pad_token<pad>");
  save("tokenizer_config.json", R"({"bos_token": "<s>"})");
  EXPECT_EQ(valueOf(read()).bos_token, "<old>");
}

} // namespace
} // namespace attnc::test
