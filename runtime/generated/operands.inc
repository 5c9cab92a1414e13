// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.

void forEachOperand(kernel::Embed &k, auto &&visit) {
  visit(k.table);
  visit(k.out);
}

void forEachOperand(kernel::RmsNorm &k, auto &&visit) {
  visit(k.input);
  visit(k.norm.gain, rowLength(*k.out));
  visit(k.out);
  visit(k.residual);
}

void forEachOperand(kernel::Linear &k, auto &&visit) {
  visit(k.input);
  visit(k.matrix);
  visit(k.out);
  visit(k.norm.gain, k.matrix.columns);
  visit(k.bias, k.matrix.rows);
  visit(k.residual);
}

void forEachOperand(kernel::Gemm &k, auto &&visit) {
  visit(k.a);
  visit(k.b);
  visit(k.out);
}

void forEachOperand(kernel::Copy &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

void forEachOperand(kernel::SelectRows &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

void forEachOperand(kernel::Unary &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

void forEachOperand(kernel::Binary &k, auto &&visit) {
  visit(k.lhs);
  visit(k.rhs);
  visit(k.out);
}

void forEachOperand(kernel::BiasAdd &k, auto &&visit) {
  visit(k.input);
  visit(k.bias, rowLength(*k.out));
  visit(k.out);
}

void forEachOperand(kernel::RopeTable &k, auto &&visit) {
  visit(k.frequencies, rowLength(*k.out) / 2);
  visit(k.out);
  visit(k.longFrequencies, rowLength(*k.out) / 2);
}

void forEachOperand(kernel::Rope &k, auto &&visit) {
  visit(k.input);
  visit(k.angles);
  visit(k.out);
}

void forEachOperand(kernel::CacheAppend &k, auto &&visit) {
  visit(k.layer);
  visit(k.keys);
  visit(k.values);
  visit(k.norm.gain, k.layer.normDim());
  visit(k.angles);
}

void forEachOperand(kernel::CacheRead &k, auto &&visit) {
  visit(k.layer);
  visit(k.out);
}

void forEachOperand(kernel::MobaSelect &k, auto &&visit) {
  visit(k.layer);
  visit(k.queries);
  visit(k.out);
  visit(k.latentQueries);
}

void forEachOperand(kernel::Mask &k, auto &&visit) {
  visit(k.input);
  visit(k.selection);
  visit(k.out);
  visit(k.positions);
}

void forEachOperand(kernel::Softmax &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
  visit(k.sinks, k.out->shape[0]);
  visit(k.beside);
}

void forEachOperand(kernel::Attention &k, auto &&visit) {
  visit(k.layer);
  visit(k.queries);
  visit(k.out);
  visit(k.norm.gain, k.layer.keyDim);
  visit(k.angles);
  visit(k.sinks, k.out->shape[1]);
}

void forEachOperand(kernel::LayerNorm &k, auto &&visit) {
  visit(k.input);
  visit(k.norm.gain, rowLength(*k.out));
  visit(k.bias, rowLength(*k.out));
  visit(k.out);
}

void forEachOperand(kernel::HeadLinear &k, auto &&visit) {
  visit(k.input);
  visit(k.matrices);
  visit(k.out);
}

void forEachOperand(kernel::Route &k, auto &&visit) {
  visit(k.logits);
  visit(k.bias, rowLength(*k.logits));
  visit(k.out);
  visit(k.chosen);
  visit(k.gains, rowLength(*k.logits));
}

void forEachOperand(kernel::Experts &k, auto &&visit) {
  visit(k.input);
  visit(k.routes);
  visit(k.gateUp);
  visit(k.down);
  visit(k.residual);
  visit(k.out);
  visit(k.gateUpBias, k.gateUp.count * k.gateUp.first.rows);
  visit(k.downBias, k.down.count * k.down.first.rows);
}

void forEachOperand(kernel::DsaSelect &k, auto &&visit) {
  visit(k.layer);
  visit(k.queries);
  visit(k.weights);
  visit(k.out);
}

void forEachOperand(kernel::LatentAttention &k, auto &&visit) {
  visit(k.attention.layer);
  visit(k.attention.queries);
  visit(k.attention.out);
  visit(k.positions);
  visit(k.attention.angles);
  visit(k.keyUp);
  visit(k.valueUp);
  visit(k.queryDown);
}

void forEachOperand(kernel::TiedAttention &k, auto &&visit) {
  visit(k.attention.layer);
  visit(k.pooled);
  visit(k.attention.queries);
  visit(k.positions);
  visit(k.attention.norm.gain, k.attention.layer.keyDim);
  visit(k.attention.angles);
  visit(k.attention.sinks, k.attention.out->shape[1]);
  visit(k.attention.out);
}

void forEachOperand(kernel::Pool &k, auto &&visit) {
  visit(k.layer);
  visit(k.bias, k.stride * k.layer.heads * k.layer.keyDim);
  visit(k.out);
}

void forEachOperand(kernel::MergeStreams &k, auto &&visit) {
  visit(k.streams);
  visit(k.logits);
  visit(k.scales, 1);
  visit(k.bias, rowLength(*k.logits));
  visit(k.out);
}

void forEachOperand(kernel::UpdateStreams &k, auto &&visit) {
  visit(k.streams);
  visit(k.logits);
  visit(k.scales, 3);
  visit(k.bias, rowLength(*k.logits));
  visit(k.update);
  visit(k.out);
}

void forEachOperand(kernel::SketchSelect &k, auto &&visit) {
  visit(k.layer);
  visit(k.queries);
  visit(k.latentQueries);
  visit(k.out);
}

void forEachOperand(kernel::Gate &k, auto &&visit) {
  visit(k.gate);
  visit(k.up);
  visit(k.residual);
  visit(k.out);
}

void forEachOperand(kernel::ScaleBy &k, auto &&visit) {
  visit(k.input);
  visit(k.factor, 1);
  visit(k.out);
}

void forEachOperand(kernel::ScaleByPosition &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

void forEachOperand(kernel::CausalConv &k, auto &&visit) {
  visit(k.input);
  visit(k.filter, k.taps * rowLength(*k.out));
  visit(k.out);
}

void forEachOperand(kernel::DeltaRule &k, auto &&visit) {
  visit(k.queries);
  visit(k.keys);
  visit(k.values);
  visit(k.decay);
  visit(k.strength);
  visit(k.logRate, rowLength(*k.decay));
  visit(k.decayBias, rowLength(*k.decay));
  visit(k.norm.gain, rowLength(*k.out));
  visit(k.gate);
  visit(k.out);
}

void forEachOperand(kernel::SparseFfn &k, auto &&visit) {
  visit(k.input);
  visit(k.gate);
  visit(k.down);
  visit(k.up);
  visit(k.gateBias, k.gate.rows);
  visit(k.upBias, k.gate.rows);
  visit(k.floors, k.gate.rows);
  visit(k.wanted);
  visit(k.residual);
  visit(k.out);
}

void forEachOperand(kernel::AllReduce &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

void forEachOperand(kernel::Gather &k, auto &&visit) {
  visit(k.input);
  visit(k.out);
}

