// RUN: attn-opt %s --split-input-file --attn-select-kernels --lower-to-plan --mlir-print-local-scope | FileCheck %s

// Each op that computes becomes one launch, named after its weight or else its layer and kind.
// CHECK-LABEL: plan.program attributes {context_length = 64 : i64, model_type = "mlp", opt_level = 1 : i64, ragged}
attn.model @step {model_type = "mlp", context_length = 64, opt_level = 1}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  // CHECK: %[[W:.+]] = attn.weight "model.embed_tokens.weight"
  // CHECK: %[[TABLE:.+]] = attn.pack %[[W]]
  // CHECK: %[[X:.+]] = plan.embed "embed_tokens" %[[TABLE]] : <8 x 8, bf16> -> <T x 8>
  %w = attn.weight "model.embed_tokens.weight" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, bf16>
  %x = attn.embed %table, %seq : <8 x 8, bf16> -> <T x 8>
  // CHECK: %[[GAIN:.+]] = attn.weight "model.layers.3.norm.weight"
  // CHECK: %[[N:.+]] = plan.rms_norm "layers.3.norm" %[[X]], %[[GAIN]] {epsilon = 2.500000e-01 : f32, model_layer = 3 : i64}
  %gain = attn.weight "model.layers.3.norm.weight" {layer = 3} : <8>
  %n = attn.rms_norm %x, %gain {epsilon = 0.25 : f32} : <T x 8>, <8> -> <T x 8>
  // CHECK: %[[BIAS:.+]] = attn.weight "model.layers.3.proj.bias"
  // CHECK: %[[B:.+]] = plan.bias_add "layers.3.proj.bias" %[[N]], %[[BIAS]]
  %bias = attn.weight "model.layers.3.proj.bias" {layer = 3} : <8>
  %b = attn.bias_add %n, %bias : <T x 8>, <8> -> <T x 8>
  // CHECK: %[[SILU:.+]] = plan.silu "layers.3.silu" %[[B]]
  // CHECK: %[[MUL:.+]] = plan.mul "layers.3.mul" %[[SILU]], %[[N]]
  // CHECK: %[[SCALED:.+]] = plan.scale "layers.3.scale" %[[MUL]], 3.000000e+00
  %silu = attn.silu %b : <T x 8> -> <T x 8>
  %mul = attn.mul %silu, %n : <T x 8>, <T x 8> -> <T x 8>
  %scaled = attn.scale %mul, 3.0 : <T x 8> -> <T x 8>
  // CHECK: %[[SUM:.+]] = plan.add "layers.3.add" %[[SCALED]], %[[X]]
  // CHECK: %[[AGAIN:.+]] = plan.add "layers.3.add.1" %[[SUM]], %[[X]]
  %sum = attn.add %scaled, %x : <T x 8>, <T x 8> -> <T x 8>
  %again = attn.add %sum, %x : <T x 8>, <T x 8> -> <T x 8>
  // CHECK: %[[ROWS:.+]] = plan.select_rows "{{.*}}select_rows" %[[AGAIN]] {model_layer = 3 : i64} : <T x 8> -> <R x 8>
  // CHECK: %[[LOGITS:.+]] = plan.linear "lm_head" %[[ROWS]], %[[TABLE]] : <R x 8>, <8 x 8, bf16> -> <R x 8>
  // CHECK: plan.return %[[LOGITS]]
  %rows = attn.select_rows %again, %seq : <T x 8> -> <R x 8>
  %logits = attn.linear %rows, %table : <R x 8>, <8 x 8, bf16> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}
// CHECK-NOT: func.func

// -----

// CHECK-LABEL: model_type = "views"
attn.model @step {model_type = "views", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %w = attn.weight "w" : <8 x 32>
  %table = attn.pack %w : <8 x 32> -> <8 x 32, f32>
  // CHECK: %[[X:.+]] = plan.embed
  %x = attn.embed %table, %seq : <8 x 32, f32> -> <T x 32>
  // A chain is one view, with its offsets added up, however often it is used.
  // CHECK-NEXT: %[[PART:.+]] = plan.view %[[X]] at 20 : <T x 32> -> <T x 2 x 4, strides [32, 8, 1]>
  // CHECK-NEXT: %[[SQUARE:.+]] = plan.mul "mul" %[[PART]], %[[PART]]
  %half = attn.slice %x from 16 : <T x 32> -> <T x 16, strides [32, 1]>
  %heads = attn.reshape %half : <T x 16, strides [32, 1]> -> <T x 2 x 8, strides [32, 8, 1]>
  %part = attn.slice %heads from 4 : <T x 2 x 8, strides [32, 8, 1]> -> <T x 2 x 4, strides [32, 8, 1]>
  %square = attn.mul %part, %part
      : <T x 2 x 4, strides [32, 8, 1]>, <T x 2 x 4, strides [32, 8, 1]> -> <T x 2 x 4>
  // One that ends where it began is no view at all.
  // CHECK-NEXT: %[[SILU:.+]] = plan.silu "silu" %[[SQUARE]]
  %there = attn.transpose %square [1, 0, 2] : <T x 2 x 4> -> <2 x T x 4, strides [4, 8, 1]>
  %back = attn.transpose %there [1, 0, 2] : <2 x T x 4, strides [4, 8, 1]> -> <T x 2 x 4>
  %silu = attn.silu %back : <T x 2 x 4> -> <T x 2 x 4>
  // Even a needless copy stays: removing it is an optimisation.
  // CHECK-NEXT: %[[FLAT:.+]] = plan.view %[[SILU]] at 0 : <T x 2 x 4> -> <T x 8>
  // CHECK-NEXT: plan.copy "contiguous" %[[FLAT]] : <T x 8> -> <T x 8>
  %flat = attn.reshape %silu : <T x 2 x 4> -> <T x 8>
  %copy = attn.contiguous %flat : <T x 8> -> <T x 8>
  %logits = attn.select_rows %copy, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// Unfused attention runs one sequence at a time, so the program is not ragged.
// CHECK-LABEL: model_type = "unfused", opt_level = 0 : i64}
#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 5, share = head, keep_first = 1,
                   keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.model @step {model_type = "unfused", context_length = 64}
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4, summary_block = 16}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 24> {
  %w = attn.weight "w" : <24 x 24>
  %table = attn.pack %w : <24 x 24> -> <24 x 24, f32>
  %x = attn.embed %table, %seq : <24 x 24, f32> -> <T x 24>
  // Frequency i is 16^(-2i/4), halved by the factor.
  // CHECK: %[[ANGLES:.+]] = plan.rope_table "rope_table" {frequencies = array<f32: 5.000000e-01, 1.250000e-01>} : <T x 4>
  // CHECK: %[[Q:.+]] = plan.rope "rope" %{{.+}}, %[[ANGLES]]
  %angles = attn.rope_table %seq linear {theta = 16.0, factor = 2.0} : <T x 4>
  %heads = attn.reshape %x : <T x 24> -> <T x 6 x 4>
  %q = attn.rope %heads, %angles : <T x 6 x 4>, <T x 4> -> <T x 6 x 4>
  // CHECK: %[[GATE:.+]] = attn.weight "gate"
  // CHECK: plan.cache_append "cache_append" @layer, %[[K:.+]], %[[K]] gate(%[[GATE]] : !attn.weight<2 x 16 x 4>)
  %gate = attn.weight "gate" : <2 x 16 x 4>
  %front = attn.slice %x from 0 : <T x 24> -> <T x 8, strides [24, 1]>
  %k = attn.reshape %front : <T x 8, strides [24, 1]> -> <T x 2 x 4, strides [24, 4, 1]>
  %kv = attn.cache_append @layer, %seq, %k, %k gate(%gate : !attn.weight<2 x 16 x 4>)
      : <T x 2 x 4, strides [24, 4, 1]>, <T x 2 x 4, strides [24, 4, 1]>
  // CHECK: %[[KEYS:.+]] = plan.cache_read "cache_read" @layer keys : <2 x S x 4>
  // CHECK: %[[SPLIT:.+]] = plan.view %[[KEYS]] at 0 : <2 x S x 4> -> <2 x 1 x S x 4>
  // CHECK: %[[COPY:.+]] = plan.copy "repeat_heads" %[[SPLIT]] : <2 x 1 x S x 4> -> <2 x 3 x S x 4>
  %keys = attn.cache_read %kv keys : <2 x S x 4>
  %repeated = attn.repeat_heads %keys : <2 x S x 4> -> <6 x S x 4>
  // CHECK: %[[QT:.+]] = plan.view %[[Q]] at 0 : <T x 6 x 4> -> <6 x T x 4, strides [4, 24, 1]>
  // CHECK: %[[REPEATED:.+]] = plan.view %[[COPY]] at 0 : <2 x 3 x S x 4> -> <6 x S x 4>
  // CHECK: %[[S:.+]] = plan.gemm "gemm" %[[QT]], %[[REPEATED]] {alpha = 5.000000e-01 : f32, transpose_b}
  %qt = attn.transpose %q [1, 0, 2] : <T x 6 x 4> -> <6 x T x 4, strides [4, 24, 1]>
  %s = attn.gemm %qt, %repeated {alpha = 0.5 : f32, transpose_b}
      : <6 x T x 4, strides [4, 24, 1]>, <6 x S x 4> -> <6 x T x S>
  // CHECK: %[[KEEP:.+]] = plan.moba_select "moba_select" @layer, %[[Q]] {moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 5,
  // CHECK: %[[M:.+]] = plan.mask "mask" %[[S]] selection(%[[KEEP]] : !attn.tensor<6 x T x S>) {window = 40 : i64}
  // CHECK: %[[P:.+]] = plan.softmax "softmax" %[[M]]
  %keep = attn.moba_select %q, %kv {moba = #moba} : <T x 6 x 4> -> <6 x T x S>
  %m = attn.mask %s, %seq selection(%keep : !attn.tensor<6 x T x S>) {window = 40} : <6 x T x S> -> <6 x T x S>
  %p = attn.softmax %m : <6 x T x S> -> <6 x T x S>
  // CHECK: %[[VALUES:.+]] = plan.cache_read "cache_read.1" @layer values
  // CHECK: %[[O:.+]] = plan.gemm "gemm.1" %[[P]], %[[VALUES]] : <6 x T x S>, <2 x S x 4> -> <6 x T x 4>
  // CHECK: %[[OT:.+]] = plan.view %[[O]] at 0 : <6 x T x 4> -> <T x 6 x 4, strides [4, 4 * T, 1]>
  // CHECK: plan.copy "contiguous" %[[OT]]
  %values = attn.cache_read %kv values : <2 x S x 4>
  %o = attn.gemm %p, %values : <6 x T x S>, <2 x S x 4> -> <6 x T x 4>
  %ot = attn.transpose %o [1, 0, 2] : <6 x T x 4> -> <T x 6 x 4, strides [4, 4 * T, 1]>
  %oc = attn.contiguous %ot : <T x 6 x 4, strides [4, 4 * T, 1]> -> <T x 6 x 4>
  %flat = attn.reshape %oc : <T x 6 x 4> -> <T x 24>
  %logits = attn.select_rows %flat, %seq : <T x 24> -> <R x 24>
  return %logits : !attn.tensor<R x 24>
}

// -----

// CHECK-LABEL: model_type = "fused", opt_level = 0 : i64, ragged}
#prefill_only = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1,
                           keep_recent = 2, dense_below = 0, decode_dense_below = 0>
#never = #attn.moba<block_size = 16, top_k = 0, decode_top_k = 0, share = head, keep_first = 1,
                    keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.model @step {model_type = "fused", context_length = 64}
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4, summary_block = 16}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  // CHECK: %[[MATRIX:.+]] = attn.pack
  // CHECK: %[[GAIN:.+]] = attn.weight "gain"
  // CHECK: %[[HEAD_GAIN:.+]] = attn.weight "head_gain"
  // CHECK: %[[BIAS:.+]] = attn.weight "bias"
  // CHECK: %[[X:.+]] = plan.embed
  // CHECK: %[[ANGLES:.+]] = plan.rope_table "rope_table" {amplitude = 1.500000e+00 : f32,
  %w = attn.weight "w" : <32 x 8>
  %matrix = attn.pack %w : <32 x 8> -> <32 x 8, q8>
  %gain = attn.weight "gain" : <8>
  %head_gain = attn.weight "head_gain" : <4>
  %bias = attn.weight "bias" : <32>
  %x = attn.embed %matrix, %seq : <32 x 8, q8> -> <T x 8>
  %angles = attn.rope_table %seq yarn {theta = 1.0e4, factor = 2.0, original_context = 32,
      beta_fast = 32.0, beta_slow = 1.0, attention_factor = 1.5} : <T x 4>
  %q = attn.reshape %x : <T x 8> -> <T x 2 x 4>
  // CHECK: plan.cache_append "cache_append" @layer, %[[Q:.+]], %[[Q]] norm(%[[HEAD_GAIN]] : !attn.weight<4>) rope(%[[ANGLES]] : !attn.tensor<T x 4>) {norm_epsilon = 2.500000e-01 : f32}
  %kv = attn.cache_append @layer, %seq, %q, %q norm(%head_gain : !attn.weight<4>) rope(%angles : !attn.tensor<T x 4>)
      {norm_epsilon = 0.25 : f32} : <T x 2 x 4>, <T x 2 x 4>
  // CHECK: %[[DENSE:.+]] = plan.attention "attention" @layer, %[[Q]] norm(%[[HEAD_GAIN]] : !attn.weight<4>) rope(%[[ANGLES]] : !attn.tensor<T x 4>)
  // CHECK-SAME: {decode_kernel = #attn.kernel<dense>, norm_epsilon = 2.500000e-01 : f32, prefill_kernel = #attn.kernel<dense>, scale = 5.000000e-01 : f32}
  %dense = attn.attention %q, %kv norm(%head_gain : !attn.weight<4>) rope(%angles : !attn.tensor<T x 4>)
      {scale = 0.5 : f32, norm_epsilon = 0.25 : f32} : <T x 2 x 4> -> <T x 2 x 4>
  // CHECK: %[[SWA:.+]] = plan.attention "attention.1" @layer, %[[DENSE]] {decode_kernel = #attn.kernel<swa>, prefill_kernel = #attn.kernel<swa>, scale = {{.*}}, window = 7 : i64}
  %swa = attn.attention %dense, %kv {scale = 0.5 : f32, window = 7} : <T x 2 x 4> -> <T x 2 x 4>
  // CHECK: %[[MOBA:.+]] = plan.attention "attention.2" @layer, %[[SWA]] {decode_kernel = #attn.kernel<dense>, moba = #attn.moba<block_size = 16, top_k = 4, {{.*}}>, prefill_kernel = #attn.kernel<moba>,
  %moba = attn.attention %swa, %kv {scale = 0.5 : f32, moba = #prefill_only} : <T x 2 x 4> -> <T x 2 x 4>
  // Settings that neither phase uses are left out.
  // CHECK: plan.attention "attention.3" @layer, %[[MOBA]] {decode_kernel = #attn.kernel<dense>, prefill_kernel = #attn.kernel<dense>,
  %o = attn.attention %moba, %kv {scale = 0.5 : f32, moba = #never} : <T x 2 x 4> -> <T x 2 x 4>
  // CHECK: plan.linear "{{.+}}" %{{.+}}, %[[MATRIX]] norm(%[[GAIN]] : !attn.weight<8>) bias(%[[BIAS]] : !attn.weight<32>) residual(%[[X]] : !attn.tensor<T x 8>)
  // CHECK-SAME: {alpha = 2.000000e+00 : f32, norm_epsilon = 1.250000e-01 : f32, swiglu}
  %flat = attn.reshape %o : <T x 2 x 4> -> <T x 8>
  %y = attn.linear %flat, %matrix norm(%gain : !attn.weight<8>) bias(%bias : !attn.weight<32>) residual(%x : !attn.tensor<T x 8>)
      {alpha = 2.0 : f32, norm_epsilon = 0.125 : f32, swiglu} : <T x 8>, <32 x 8, q8> -> <T x 8>
  %logits = attn.select_rows %y, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// What the logits do not depend on goes, and does not keep the program from being ragged.
// CHECK-NOT: attn.cache_layer
// CHECK-LABEL: model_type = "dead", opt_level = 0 : i64, ragged}
// CHECK-NEXT: attn.weight "w"
// CHECK-NEXT: attn.pack
// CHECK-NEXT: plan.embed
// CHECK-NEXT: plan.select_rows
// CHECK-NEXT: plan.return
// CHECK-NOT: @unused
attn.model @step {model_type = "dead", context_length = 64}
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4}
func.func private @unused()
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %spare = attn.weight "spare" : <8>
  %w = attn.weight "w" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, f32>
  %x = attn.embed %table, %seq : <8 x 8, f32> -> <T x 8>
  %k = attn.reshape %x : <T x 8> -> <T x 2 x 4>
  %kv = attn.cache_append @layer, %seq, %k, %k : <T x 2 x 4>, <T x 2 x 4>
  %keys = attn.cache_read %kv keys : <2 x S x 4>
  %logits = attn.select_rows %x, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// No shape has S, but a product over the tokens would mix sequences.
// CHECK-LABEL: model_type = "sums_over_tokens", opt_level = 0 : i64}
attn.model @step {model_type = "sums_over_tokens", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %w = attn.weight "w" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, f32>
  %x = attn.embed %table, %seq : <8 x 8, f32> -> <T x 8>
  %rows = attn.reshape %x : <T x 8> -> <1 x T x 8>
  %columns = attn.transpose %rows [0, 2, 1] : <1 x T x 8> -> <1 x 8 x T, strides [8, 1, 8]>
  %gram = attn.gemm %columns, %rows : <1 x 8 x T, strides [8, 1, 8]>, <1 x T x 8> -> <1 x 8 x 8>
  %y = attn.gemm %rows, %gram : <1 x T x 8>, <1 x 8 x 8> -> <1 x T x 8>
  %flat = attn.reshape %y : <1 x T x 8> -> <T x 8>
  %logits = attn.select_rows %flat, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}

// -----

// So would a softmax along them.
// CHECK-LABEL: model_type = "softmax_over_tokens", opt_level = 0 : i64}
attn.model @step {model_type = "softmax_over_tokens", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 1> {
  %w = attn.weight "w" : <8 x 1>
  %table = attn.pack %w : <8 x 1> -> <8 x 1, f32>
  %x = attn.embed %table, %seq : <8 x 1, f32> -> <T x 1>
  %row = attn.reshape %x : <T x 1> -> <1 x 1 x T>
  %p = attn.softmax %row : <1 x 1 x T> -> <1 x 1 x T>
  %column = attn.reshape %p : <1 x 1 x T> -> <T x 1>
  %logits = attn.select_rows %column, %seq : <T x 1> -> <R x 1>
  return %logits : !attn.tensor<R x 1>
}

// -----

// One within each token does not.
// CHECK-LABEL: model_type = "softmax_within_tokens", opt_level = 0 : i64, ragged}
attn.model @step {model_type = "softmax_within_tokens", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %w = attn.weight "w" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, f32>
  %x = attn.embed %table, %seq : <8 x 8, f32> -> <T x 8>
  %heads = attn.reshape %x : <T x 8> -> <T x 2 x 4>
  %p = attn.softmax %heads : <T x 2 x 4> -> <T x 2 x 4>
  %flat = attn.reshape %p : <T x 2 x 4> -> <T x 8>
  %logits = attn.select_rows %flat, %seq : <T x 8> -> <R x 8>
  return %logits : !attn.tensor<R x 8>
}
