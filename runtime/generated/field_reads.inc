// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.

void readFields(const fb::Embed &entry, kernel::Embed &k, LaunchReader &reader) {
  reader.weight("table_weight", entry.table_weight(), k.table);
  reader.number("alpha", entry.alpha(), k.alpha);
  k.firstToken = entry.first_token();
  k.allTokens = entry.all_tokens();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::RmsNorm &entry, kernel::RmsNorm &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("gain_weight", entry.gain_weight(), k.norm.gain);
  reader.epsilon("epsilon", entry.epsilon(), k.norm.epsilon);
  reader.output("out", entry.out(), k.out);
  if (entry.residual() != kAbsent)
    reader.residual("residual", entry.residual(), k.residual);
}

void readFields(const fb::Linear &entry, kernel::Linear &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("matrix_weight", entry.matrix_weight(), k.matrix);
  if (entry.norm_gain_weight() != kAbsent)
    reader.weight("norm_gain_weight", entry.norm_gain_weight(), k.norm.gain);
  if (entry.bias_weight() != kAbsent)
    reader.weight("bias_weight", entry.bias_weight(), k.bias);
  reader.number("alpha", entry.alpha(), k.alpha);
  reader.epsilon("norm_epsilon", entry.norm_epsilon(), k.norm.epsilon);
  k.swiglu = entry.swiglu();
  reader.choice("gate_function", entry.gate_function(), k.gating.function);
  reader.number("gate_slope", entry.gate_slope(), k.gating.slope);
  reader.number("gate_limit", entry.gate_limit(), k.gating.limit);
  reader.number("up_offset", entry.up_offset(), k.gating.offset);
  reader.number("gate_threshold", entry.gate_threshold(), k.gating.threshold);
  reader.output("out", entry.out(), k.out);
  if (entry.residual() != kAbsent)
    reader.residual("residual", entry.residual(), k.residual);
}

void readFields(const fb::Gemm &entry, kernel::Gemm &k, LaunchReader &reader) {
  reader.stridedInput("a", entry.a(), k.a);
  reader.stridedInput("b", entry.b(), k.b);
  reader.number("alpha", entry.alpha(), k.alpha);
  k.transposeB = entry.transpose_b();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Copy &entry, kernel::Copy &k, LaunchReader &reader) {
  reader.stridedInput("input", entry.input(), k.input);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::SelectRows &entry, kernel::SelectRows &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Unary &entry, kernel::Unary &k, LaunchReader &reader) {
  reader.choice("kind", entry.kind(), k.kind);
  reader.input("input", entry.input(), k.input);
  reader.number("factor", entry.factor(), k.factor);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Binary &entry, kernel::Binary &k, LaunchReader &reader) {
  reader.choice("kind", entry.kind(), k.kind);
  reader.input("lhs", entry.lhs(), k.lhs);
  reader.input("rhs", entry.rhs(), k.rhs);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::BiasAdd &entry, kernel::BiasAdd &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("bias_weight", entry.bias_weight(), k.bias);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::RopeTable &entry, kernel::RopeTable &k, LaunchReader &reader) {
  reader.numbers("frequencies", entry.frequencies(), k.frequencies);
  reader.number("amplitude", entry.amplitude(), k.amplitude);
  k.shortContext = entry.short_context();
  reader.numbers("long_frequencies", entry.long_frequencies(), k.longFrequencies);
  reader.number("stretch", entry.stretch(), k.stretch);
  k.delay = entry.delay();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Rope &entry, kernel::Rope &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.input("angles", entry.angles(), k.angles);
  k.adjacent = entry.adjacent();
  k.trailing = entry.trailing();
  k.inverse = entry.inverse();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::CacheAppend &entry, kernel::CacheAppend &k, LaunchReader &reader) {
  reader.layerToAppend("layer", entry.layer(), k.layer);
  reader.input("keys", entry.keys(), k.keys);
  if (entry.values() != kAbsent)
    reader.input("values", entry.values(), k.values);
  if (entry.norm_gain_weight() != kAbsent)
    reader.weight("norm_gain_weight", entry.norm_gain_weight(), k.norm.gain);
  if (entry.angles() != kAbsent)
    reader.input("angles", entry.angles(), k.angles);
  reader.epsilon("norm_epsilon", entry.norm_epsilon(), k.norm.epsilon);
  k.adjacent = entry.adjacent();
  k.trailing = entry.trailing();
}

void readFields(const fb::CacheRead &entry, kernel::CacheRead &k, LaunchReader &reader) {
  reader.layerToRead("layer", entry.layer(), k.layer);
  reader.choice("stream", entry.stream(), k.stream);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::MobaSelect &entry, kernel::MobaSelect &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.queries);
  reader.layerToRead("layer", entry.layer(), k.layer);
  if (entry.latent_queries() != kAbsent)
    reader.input("latent_queries", entry.latent_queries(), k.latentQueries);
  reader.moba("moba", entry.moba(), k.moba);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Mask &entry, kernel::Mask &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  if (entry.selection() != kAbsent)
    reader.input("selection", entry.selection(), k.selection);
  if (entry.positions() != kAbsent)
    reader.input("positions", entry.positions(), k.positions);
  k.window = entry.window();
  k.chunked = entry.chunked();
  k.stride = entry.stride();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Softmax &entry, kernel::Softmax &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  if (entry.sinks_weight() != kAbsent)
    reader.weight("sinks_weight", entry.sinks_weight(), k.sinks);
  if (entry.beside() != kAbsent)
    reader.input("beside", entry.beside(), k.beside);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Attention &entry, kernel::Attention &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.queries);
  reader.layerToRead("layer", entry.layer(), k.layer);
  if (entry.norm_gain_weight() != kAbsent)
    reader.weight("norm_gain_weight", entry.norm_gain_weight(), k.norm.gain);
  if (entry.angles() != kAbsent)
    reader.input("angles", entry.angles(), k.angles);
  if (entry.sinks_weight() != kAbsent)
    reader.weight("sinks_weight", entry.sinks_weight(), k.sinks);
  reader.number("scale", entry.scale(), k.scale);
  reader.number("soft_cap", entry.soft_cap(), k.softCap);
  k.window = entry.window();
  k.chunked = entry.chunked();
  k.adjacent = entry.adjacent();
  k.trailing = entry.trailing();
  reader.moba("moba", entry.moba(), k.moba);
  reader.sketch("sketch", entry.sketch(), k.sketch);
  reader.epsilon("norm_epsilon", entry.norm_epsilon(), k.norm.epsilon);
  reader.choice("prefill_kernel", entry.prefill_kernel(), k.prefillKernel);
  reader.choice("decode_kernel", entry.decode_kernel(), k.decodeKernel);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::LayerNorm &entry, kernel::LayerNorm &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("gain_weight", entry.gain_weight(), k.norm.gain);
  reader.weight("bias_weight", entry.bias_weight(), k.bias);
  reader.epsilon("epsilon", entry.epsilon(), k.norm.epsilon);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::HeadLinear &entry, kernel::HeadLinear &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("matrices_weight", entry.matrices_weight(), k.matrices);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Route &entry, kernel::Route &k, LaunchReader &reader) {
  reader.input("logits", entry.logits(), k.logits);
  if (entry.bias_weight() != kAbsent)
    reader.weight("bias_weight", entry.bias_weight(), k.bias);
  if (entry.chosen() != kAbsent)
    reader.input("chosen", entry.chosen(), k.chosen);
  if (entry.gains_weight() != kAbsent)
    reader.weight("gains_weight", entry.gains_weight(), k.gains);
  reader.choice("score", entry.score(), k.score);
  k.groups = entry.groups();
  k.keptGroups = entry.kept_groups();
  reader.choice("group_score", entry.group_score(), k.groupScore);
  k.normalise = entry.normalise();
  reader.number("scale", entry.scale(), k.scale);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Experts &entry, kernel::Experts &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.input("routes", entry.routes(), k.routes);
  reader.weight("gate_up_weight", entry.gate_up_weight(), k.gateUp);
  reader.weight("down_weight", entry.down_weight(), k.down);
  if (entry.gate_up_bias_weight() != kAbsent)
    reader.weight("gate_up_bias_weight", entry.gate_up_bias_weight(), k.gateUpBias);
  if (entry.down_bias_weight() != kAbsent)
    reader.weight("down_bias_weight", entry.down_bias_weight(), k.downBias);
  k.weighsInput = entry.weighs_input();
  reader.choice("gate_function", entry.gate_function(), k.gating.function);
  reader.number("gate_slope", entry.gate_slope(), k.gating.slope);
  reader.number("gate_limit", entry.gate_limit(), k.gating.limit);
  reader.number("up_offset", entry.up_offset(), k.gating.offset);
  reader.number("gate_threshold", entry.gate_threshold(), k.gating.threshold);
  k.firstExpert = entry.first_expert();
  k.allExperts = entry.all_experts();
  reader.output("out", entry.out(), k.out);
  if (entry.residual() != kAbsent)
    reader.residual("residual", entry.residual(), k.residual);
}

void readFields(const fb::DsaSelect &entry, kernel::DsaSelect &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.queries);
  reader.input("weights", entry.weights(), k.weights);
  reader.layerToRead("layer", entry.layer(), k.layer);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::LatentAttention &entry, kernel::LatentAttention &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.attention.queries);
  reader.layerToRead("layer", entry.layer(), k.attention.layer);
  reader.weight("key_up_weight", entry.key_up_weight(), k.keyUp);
  reader.weight("value_up_weight", entry.value_up_weight(), k.valueUp);
  reader.weight("query_down_weight", entry.query_down_weight(), k.queryDown);
  if (entry.angles() != kAbsent)
    reader.input("angles", entry.angles(), k.attention.angles);
  if (entry.positions() != kAbsent)
    reader.input("positions", entry.positions(), k.positions);
  reader.number("scale", entry.scale(), k.attention.scale);
  k.attention.window = entry.window();
  reader.moba("moba", entry.moba(), k.attention.moba);
  reader.sketch("sketch", entry.sketch(), k.attention.sketch);
  reader.choice("prefill_kernel", entry.prefill_kernel(), k.attention.prefillKernel);
  reader.choice("decode_kernel", entry.decode_kernel(), k.attention.decodeKernel);
  reader.output("out", entry.out(), k.attention.out);
}

void readFields(const fb::TiedAttention &entry, kernel::TiedAttention &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.attention.queries);
  reader.layerToRead("layer", entry.layer(), k.attention.layer);
  if (entry.pooled() != kAbsent)
    reader.layerToRead("pooled", entry.pooled(), k.pooled);
  if (entry.positions() != kAbsent)
    reader.input("positions", entry.positions(), k.positions);
  if (entry.norm_gain_weight() != kAbsent)
    reader.weight("norm_gain_weight", entry.norm_gain_weight(), k.attention.norm.gain);
  if (entry.angles() != kAbsent)
    reader.input("angles", entry.angles(), k.attention.angles);
  if (entry.sinks_weight() != kAbsent)
    reader.weight("sinks_weight", entry.sinks_weight(), k.attention.sinks);
  reader.number("scale", entry.scale(), k.attention.scale);
  k.attention.window = entry.window();
  reader.epsilon("norm_epsilon", entry.norm_epsilon(), k.attention.norm.epsilon);
  k.attention.adjacent = entry.adjacent();
  k.attention.trailing = entry.trailing();
  reader.choice("prefill_kernel", entry.prefill_kernel(), k.attention.prefillKernel);
  reader.choice("decode_kernel", entry.decode_kernel(), k.attention.decodeKernel);
  reader.output("out", entry.out(), k.attention.out);
}

void readFields(const fb::Pool &entry, kernel::Pool &k, LaunchReader &reader) {
  reader.layerToRead("layer", entry.layer(), k.layer);
  reader.weight("bias_weight", entry.bias_weight(), k.bias);
  k.stride = entry.stride();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::MergeStreams &entry, kernel::MergeStreams &k, LaunchReader &reader) {
  reader.input("streams", entry.streams(), k.streams);
  reader.input("logits", entry.logits(), k.logits);
  reader.weight("scales_weight", entry.scales_weight(), k.scales);
  reader.weight("bias_weight", entry.bias_weight(), k.bias);
  reader.number("epsilon", entry.epsilon(), k.epsilon);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::UpdateStreams &entry, kernel::UpdateStreams &k, LaunchReader &reader) {
  reader.input("streams", entry.streams(), k.streams);
  reader.input("logits", entry.logits(), k.logits);
  reader.weight("scales_weight", entry.scales_weight(), k.scales);
  reader.weight("bias_weight", entry.bias_weight(), k.bias);
  reader.input("update", entry.update(), k.update);
  reader.number("epsilon", entry.epsilon(), k.epsilon);
  k.iterations = entry.iterations();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::SketchSelect &entry, kernel::SketchSelect &k, LaunchReader &reader) {
  reader.input("queries", entry.queries(), k.queries);
  reader.layerToRead("layer", entry.layer(), k.layer);
  if (entry.latent_queries() != kAbsent)
    reader.input("latent_queries", entry.latent_queries(), k.latentQueries);
  reader.sketch("sketch", entry.sketch(), k.sketch);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Gate &entry, kernel::Gate &k, LaunchReader &reader) {
  reader.input("gate", entry.gate(), k.gate);
  reader.input("up", entry.up(), k.up);
  reader.choice("gate_function", entry.gate_function(), k.gating.function);
  reader.number("gate_slope", entry.gate_slope(), k.gating.slope);
  reader.number("gate_limit", entry.gate_limit(), k.gating.limit);
  reader.number("up_offset", entry.up_offset(), k.gating.offset);
  reader.number("gate_threshold", entry.gate_threshold(), k.gating.threshold);
  reader.output("out", entry.out(), k.out);
  if (entry.residual() != kAbsent)
    reader.residual("residual", entry.residual(), k.residual);
}

void readFields(const fb::ScaleBy &entry, kernel::ScaleBy &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.weight("factor_weight", entry.factor_weight(), k.factor);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::ScaleByPosition &entry, kernel::ScaleByPosition &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.number("beta", entry.beta(), k.beta);
  k.period = entry.period();
  k.offset = entry.offset();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::CausalConv &entry, kernel::CausalConv &k, LaunchReader &reader) {
  reader.recurrentLayer("layer", entry.layer(), k.layer);
  reader.input("input", entry.input(), k.input);
  reader.weight("filter_weight", entry.filter_weight(), k.filter);
  k.taps = entry.taps();
  k.silu = entry.silu();
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::DeltaRule &entry, kernel::DeltaRule &k, LaunchReader &reader) {
  reader.recurrentLayer("layer", entry.layer(), k.layer);
  reader.input("queries", entry.queries(), k.queries);
  reader.input("keys", entry.keys(), k.keys);
  reader.input("values", entry.values(), k.values);
  reader.input("decay", entry.decay(), k.decay);
  reader.input("strength", entry.strength(), k.strength);
  reader.weight("log_rate_weight", entry.log_rate_weight(), k.logRate);
  reader.weight("decay_bias_weight", entry.decay_bias_weight(), k.decayBias);
  if (entry.norm_gain_weight() != kAbsent)
    reader.weight("norm_gain_weight", entry.norm_gain_weight(), k.norm.gain);
  if (entry.gate() != kAbsent)
    reader.input("gate", entry.gate(), k.gate);
  reader.epsilon("norm_epsilon", entry.norm_epsilon(), k.norm.epsilon);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::SparseFfn &entry, kernel::SparseFfn &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.neurons("gate_weight", entry.gate_weight(), k.gate);
  reader.neurons("down_weight", entry.down_weight(), k.down);
  if (entry.up_weight() != kAbsent)
    reader.neurons("up_weight", entry.up_weight(), k.up);
  if (entry.gate_bias_weight() != kAbsent)
    reader.weight("gate_bias_weight", entry.gate_bias_weight(), k.gateBias);
  if (entry.up_bias_weight() != kAbsent)
    reader.weight("up_bias_weight", entry.up_bias_weight(), k.upBias);
  if (entry.floors_weight() != kAbsent)
    reader.weight("floors_weight", entry.floors_weight(), k.floors);
  if (entry.wanted() != kAbsent)
    reader.input("wanted", entry.wanted(), k.wanted);
  reader.choice("gate_function", entry.gate_function(), k.gating.function);
  reader.number("gate_slope", entry.gate_slope(), k.gating.slope);
  reader.number("gate_limit", entry.gate_limit(), k.gating.limit);
  reader.number("up_offset", entry.up_offset(), k.gating.offset);
  reader.number("gate_threshold", entry.gate_threshold(), k.gating.threshold);
  reader.output("out", entry.out(), k.out);
  if (entry.residual() != kAbsent)
    reader.residual("residual", entry.residual(), k.residual);
}

void readFields(const fb::AllReduce &entry, kernel::AllReduce &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  reader.output("out", entry.out(), k.out);
}

void readFields(const fb::Gather &entry, kernel::Gather &k, LaunchReader &reader) {
  reader.input("input", entry.input(), k.input);
  k.unit = entry.unit();
  reader.output("out", entry.out(), k.out);
}

/// Calls `visit` with the launch's table and an empty kernel of its kind.
Kernel visitEntry(const fb::Launch &launch, auto &&visit) {
  switch (launch.kernel_type()) {
  case fb::Kernel::Embed:
    return visit(*launch.kernel_as_Embed(), kernel::Embed());
  case fb::Kernel::RmsNorm:
    return visit(*launch.kernel_as_RmsNorm(), kernel::RmsNorm());
  case fb::Kernel::Linear:
    return visit(*launch.kernel_as_Linear(), kernel::Linear());
  case fb::Kernel::Gemm:
    return visit(*launch.kernel_as_Gemm(), kernel::Gemm());
  case fb::Kernel::Copy:
    return visit(*launch.kernel_as_Copy(), kernel::Copy());
  case fb::Kernel::SelectRows:
    return visit(*launch.kernel_as_SelectRows(), kernel::SelectRows());
  case fb::Kernel::Unary:
    return visit(*launch.kernel_as_Unary(), kernel::Unary());
  case fb::Kernel::Binary:
    return visit(*launch.kernel_as_Binary(), kernel::Binary());
  case fb::Kernel::BiasAdd:
    return visit(*launch.kernel_as_BiasAdd(), kernel::BiasAdd());
  case fb::Kernel::RopeTable:
    return visit(*launch.kernel_as_RopeTable(), kernel::RopeTable());
  case fb::Kernel::Rope:
    return visit(*launch.kernel_as_Rope(), kernel::Rope());
  case fb::Kernel::CacheAppend:
    return visit(*launch.kernel_as_CacheAppend(), kernel::CacheAppend());
  case fb::Kernel::CacheRead:
    return visit(*launch.kernel_as_CacheRead(), kernel::CacheRead());
  case fb::Kernel::MobaSelect:
    return visit(*launch.kernel_as_MobaSelect(), kernel::MobaSelect());
  case fb::Kernel::Mask:
    return visit(*launch.kernel_as_Mask(), kernel::Mask());
  case fb::Kernel::Softmax:
    return visit(*launch.kernel_as_Softmax(), kernel::Softmax());
  case fb::Kernel::Attention:
    return visit(*launch.kernel_as_Attention(), kernel::Attention());
  case fb::Kernel::LayerNorm:
    return visit(*launch.kernel_as_LayerNorm(), kernel::LayerNorm());
  case fb::Kernel::HeadLinear:
    return visit(*launch.kernel_as_HeadLinear(), kernel::HeadLinear());
  case fb::Kernel::Route:
    return visit(*launch.kernel_as_Route(), kernel::Route());
  case fb::Kernel::Experts:
    return visit(*launch.kernel_as_Experts(), kernel::Experts());
  case fb::Kernel::DsaSelect:
    return visit(*launch.kernel_as_DsaSelect(), kernel::DsaSelect());
  case fb::Kernel::LatentAttention:
    return visit(*launch.kernel_as_LatentAttention(), kernel::LatentAttention());
  case fb::Kernel::TiedAttention:
    return visit(*launch.kernel_as_TiedAttention(), kernel::TiedAttention());
  case fb::Kernel::Pool:
    return visit(*launch.kernel_as_Pool(), kernel::Pool());
  case fb::Kernel::MergeStreams:
    return visit(*launch.kernel_as_MergeStreams(), kernel::MergeStreams());
  case fb::Kernel::UpdateStreams:
    return visit(*launch.kernel_as_UpdateStreams(), kernel::UpdateStreams());
  case fb::Kernel::SketchSelect:
    return visit(*launch.kernel_as_SketchSelect(), kernel::SketchSelect());
  case fb::Kernel::Gate:
    return visit(*launch.kernel_as_Gate(), kernel::Gate());
  case fb::Kernel::ScaleBy:
    return visit(*launch.kernel_as_ScaleBy(), kernel::ScaleBy());
  case fb::Kernel::ScaleByPosition:
    return visit(*launch.kernel_as_ScaleByPosition(), kernel::ScaleByPosition());
  case fb::Kernel::CausalConv:
    return visit(*launch.kernel_as_CausalConv(), kernel::CausalConv());
  case fb::Kernel::DeltaRule:
    return visit(*launch.kernel_as_DeltaRule(), kernel::DeltaRule());
  case fb::Kernel::SparseFfn:
    return visit(*launch.kernel_as_SparseFfn(), kernel::SparseFfn());
  case fb::Kernel::AllReduce:
    return visit(*launch.kernel_as_AllReduce(), kernel::AllReduce());
  case fb::Kernel::Gather:
    return visit(*launch.kernel_as_Gather(), kernel::Gather());
  case fb::Kernel::NONE:
    break;
  }
  return {};
}
