// RUN: attn-opt %s --split-input-file --lower-to-plan --verify-diagnostics

// expected-error @below {{expected an attn.model that names the step function}}
module {
}

// -----

attn.model @step {model_type = "toy", context_length = 64}
func.func private @elsewhere(!attn.sequence) -> !attn.tensor<R x 8>
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  // expected-error @below {{'func.call' op has no kernel}}
  %logits = call @elsewhere(%seq) : (!attn.sequence) -> !attn.tensor<R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// A weight that the writer could not evaluate.
attn.model @step {model_type = "toy", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  // expected-error @below {{'builtin.unrealized_conversion_cast' op has no kernel}}
  %table = builtin.unrealized_conversion_cast to !attn.weight<8 x 8, f32>
  %x = attn.embed %table, %seq : <8 x 8, f32> -> <T x 8>
  %logits = attn.select_rows %x, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// Lowering chooses nothing.
attn.model @step {model_type = "toy", context_length = 64}
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %w = attn.weight "w" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, f32>
  %x = attn.embed %table, %seq : <8 x 8, f32> -> <T x 8>
  %q = attn.reshape %x : <T x 8> -> <T x 2 x 4>
  %kv = attn.cache_append @layer, %seq, %q, %q : <T x 2 x 4>, <T x 2 x 4>
  // expected-error @below {{needs a kernel for each phase; run attn-select-kernels}}
  %o = attn.attention %q, %kv {scale = 0.5 : f32} : <T x 2 x 4> -> <T x 2 x 4>
  %flat = attn.reshape %o : <T x 2 x 4> -> <T x 8>
  %logits = attn.select_rows %flat, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}
