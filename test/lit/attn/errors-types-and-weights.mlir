// RUN: attn-opt --split-input-file --verify-diagnostics %s

// tensor_C1_rank
// expected-error @+1 {{C1: expected 1 to 4 dimensions}}
func.func private @f(!attn.tensor<1 x 2 x 3 x 4 x 5>)

// -----

// tensor_C1_strides
// expected-error @+1 {{C1: expected 1 to 4 dimensions, and a stride for each}}
func.func private @f(!attn.tensor<T x 4, strides [1]>)

// -----

// tensor_C2_zero
// expected-error @+1 {{C2: a dimension must be T, R, S or from 1 to 2^31 - 1, not 0}}
func.func private @f(!attn.tensor<T x 0>)

// -----

// tensor_C2_product
// expected-error @+1 {{C2: a dimension must be}}
func.func private @f(!attn.tensor<2 * T x 4>)

// -----

// tensor_C3_overflow
// expected-error @+1 {{has more than 2^40 elements}}
func.func private @f(!attn.tensor<2000000000 x 2000000000 x 2000000000>)

// -----

// tensor_C3_stride
// expected-error @+1 {{C3: a stride must be from 1 to 2^40, not 0}}
func.func private @f(!attn.tensor<T x 4, strides [0, 1]>)

// -----

// tensor_syntax
// expected-error @+1 {{expected an integer, T, R or S}}
func.func private @f(!attn.tensor<N x 4>)

// -----

// weight_type_C1
// expected-error @+1 {{C1: expected 1 to 3 dimensions, and 2 or 3 if packed}}
func.func private @f(!attn.weight<4, q8>)

// -----

// weight_type_C2
// expected-error @+1 {{C2: expected dimensions from 1}}
func.func private @f(!attn.weight<4 x -1>)

// -----

// moba_C1
// expected-error @+1 {{C1: block_size must be a power of two from 16 to 4096, not 24}}
#moba = #attn.moba<block_size = 24, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>

// -----

// moba_C2_recent
// expected-error @+1 {{C2: keep_recent must be at least 1}}
#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 0, dense_below = 0, decode_dense_below = 0>

// -----

// moba_C2_negative
// expected-error @+1 {{C2: MoBA's counts must be from 0}}
#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = -1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>

// -----

// moba_C3
// expected-error @+1 {{C3: top_k must be 0 or at least keep_first + keep_recent = 3, not 2}}
#moba = #attn.moba<block_size = 16, top_k = 2, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>

// -----

// moba_C3_decode
// expected-error @+1 {{C3: decode_top_k must be 0 or}}
#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 1, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>

// -----

// model_C1
attn.model @step {model_type = "llama", context_length = 8}
// expected-error @+1 {{C1: the module already has a model}}
attn.model @step {model_type = "llama", context_length = 8}

// -----

// model_C2_missing
// expected-error @+1 {{C2: expected @step to be a function}}
attn.model @step {model_type = "llama", context_length = 8}

// -----

// model_C2_signature
// expected-error @+1 {{C2: expected @step to be a function}}
attn.model @step {model_type = "llama", context_length = 8}
func.func @step(%x: !attn.tensor<R x 4>) -> !attn.tensor<R x 4> {
  return %x : !attn.tensor<R x 4>
}

// -----

// model_C3
// expected-error @+1 {{C3: the step appends to @l twice}}
attn.model @step {model_type = "llama", context_length = 8}
attn.cache_layer @l f16 {heads = 1, key_dim = 4, value_dim = 4}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 4> {
  %w = attn.weight "w" : <4 x 4>
  %p = attn.pack %w : <4 x 4> -> <4 x 4, f32>
  %x = attn.embed %p, %seq : <4 x 4, f32> -> <T x 4>
  %k = attn.reshape %x : <T x 4> -> <T x 1 x 4>
  %a = attn.cache_append @l, %seq, %k, %k : <T x 1 x 4>, <T x 1 x 4>
  %b = attn.cache_append @l, %seq, %k, %k : <T x 1 x 4>, <T x 1 x 4>
  %r = attn.select_rows %x, %seq : <T x 4> -> <R x 4>
  return %r : !attn.tensor<R x 4>
}

// -----

// model_C4
// expected-error @+1 {{C4: there are 6 logits, but an embedding table has only 4 rows}}
attn.model @step {model_type = "llama", context_length = 8}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 6> {
  %w = attn.weight "w" : <4 x 6>
  %p = attn.pack %w : <4 x 6> -> <4 x 6, f32>
  %x = attn.embed %p, %seq : <4 x 6, f32> -> <T x 6>
  %r = attn.select_rows %x, %seq : <T x 6> -> <R x 6>
  return %r : !attn.tensor<R x 6>
}

// -----

// model_context
// expected-error @+1 {{integer from 1 to 2^31 - 1}}
attn.model @step {model_type = "llama", context_length = 0}

// -----

func.func @weight_C1() {
  // expected-error @+1 {{C1: expected the name}}
  %w = attn.weight "" : <4>
  return
}

// -----

func.func @adapt_C1() {
  %w = attn.weight "w" : <4 x 4>
  %a = attn.adapt %w as "w" by 1 : <4 x 4> -> <4 x 4>
  // expected-error @+1 {{C1: expected an attn.weight, or the result of an earlier adapter}}
  %b = attn.adapt %a as "w" by 1 : <4 x 4> -> <4 x 4>
  return
}

// -----

func.func @adapt_C2() {
  %w = attn.weight "w" : <4 x 4>
  %more_rows = attn.adapt %w as "w" by 0 : <4 x 4> -> <5 x 4>
  // expected-error @+1 {{C2:}}
  %more_columns = attn.adapt %w as "w" by 0 : <4 x 4> -> <4 x 5>
  return
}

// -----

func.func @adapt_C3() {
  %w = attn.weight "w" : <4 x 4>
  // expected-error @+1 {{C3: expected at most one '*'}}
  %a = attn.adapt %w as "w.*" by 0 : <4 x 4> -> <4 x 4>
  return
}

// -----

func.func @concat_rows_C1_none() {
  // expected-error @+1 {{C1: expected an input}}
  %w = "attn.concat_rows"() : () -> !attn.weight<4>
  return
}

// -----

func.func @concat_rows_C1(%a: !attn.weight<2 x 4>, %b: !attn.weight<2 x 5>) {
  // expected-error @+1 {{C1: expected an input to be 2 x 4, not 2 x 5}}
  %w = attn.concat_rows %a, %b : !attn.weight<2 x 4>, !attn.weight<2 x 5> -> <4 x 4>
  return
}

// -----

func.func @concat_rows_C2(%a: !attn.weight<2>) {
  // expected-error @+1 {{C2: expected the result to be 4, not 5}}
  %w = attn.concat_rows %a, %a : !attn.weight<2>, !attn.weight<2> -> <5>
  return
}

// -----

func.func @interleave_rows_C1(%a: !attn.weight<20 x 4>) {
  // expected-error @+1 {{C1: expected the result to be 64 x 4}}
  %w = attn.interleave_rows %a, %a : <20 x 4> -> <40 x 4>
  return
}

// -----

func.func @pack_C1(%a: !attn.weight<2 x 4>) {
  // expected-error @+1 {{C1: expected the result to be 2 x 4}}
  %w = attn.pack %a : <2 x 4> -> <4 x 2, f16>
  return
}

// -----

func.func @pack_twice(%a: !attn.weight<2 x 4, f16>) {
  // expected-error @+1 {{must be a weight that is not packed}}
  %w = attn.pack %a : <2 x 4, f16> -> <2 x 4, q8>
  return
}

// -----

// model_C2_states
// expected-error @+1 {{and hidden states of T x n}}
attn.model @step {model_type = "llama", context_length = 8, predictors = [@step]}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 4> {
  %w = attn.weight "w" : <4 x 4>
  %p = attn.pack %w : <4 x 4> -> <4 x 4, f32>
  %x = attn.embed %p, %seq : <4 x 4, f32> -> <T x 4>
  %r = attn.select_rows %x, %seq : <T x 4> -> <R x 4>
  return %r : !attn.tensor<R x 4>
}

// -----

// model_C5
// expected-error @+1 {{C5: expected an attn.embed and no predictors}}
attn.model @step {model_type = "llama", context_length = 8, embeds}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 4> {
  %x = attn.rope_table %seq default {theta = 10000.0} : <T x 4>
  %r = attn.select_rows %x, %seq : <T x 4> -> <R x 4>
  return %r : !attn.tensor<R x 4>
}

// -----

// model_C6
// expected-error @+1 {{C6: expected @predict0 to be named once, and to be a function}}
attn.model @step {model_type = "llama", context_length = 8, predictors = [@predict0]}
func.func @step(%seq: !attn.sequence) -> (!attn.tensor<R x 4>, !attn.tensor<T x 4>) {
  %w = attn.weight "w" : <4 x 4>
  %p = attn.pack %w : <4 x 4> -> <4 x 4, f32>
  %x = attn.embed %p, %seq : <4 x 4, f32> -> <T x 4>
  %r = attn.select_rows %x, %seq : <T x 4> -> <R x 4>
  return %r, %x : !attn.tensor<R x 4>, !attn.tensor<T x 4>
}

// -----

// slice_columns_C1
func.func @past_the_end(%w: !attn.weight<4 x 8>) {
  // expected-error @+1 {{C1: cannot take 4 columns from 5 of 8}}
  %half = attn.slice_columns %w from 5 : <4 x 8> -> <4 x 4>
  return
}
