// RUN: attn-opt --attn-select-kernels %s | FileCheck %s
// RUN: attn-opt --attn-select-kernels --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!h = !attn.tensor<T x 2 x 8>
#prefill_only = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
#both = #attn.moba<block_size = 16, top_k = 8, decode_top_k = 5, share = group, keep_first = 0, keep_recent = 1, dense_below = 100, decode_dense_below = 200>
#decode_only = #attn.moba<block_size = 16, top_k = 0, decode_top_k = 5, share = group, keep_first = 0, keep_recent = 1, dense_below = 0, decode_dense_below = 0>

attn.cache_layer @full f16 {heads = 2, key_dim = 8, value_dim = 8}
attn.cache_layer @sliding q8 {heads = 2, key_dim = 8, value_dim = 8, window = 7}
attn.cache_layer @sparse q4 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}

// REMARK: prefill kernel dense: the layer has no window and no MoBA
// REMARK: decode kernel dense
// CHECK-LABEL: @dense(
// CHECK: attn.attention {{.*}} {decode_kernel = #attn.kernel<dense>,{{.*}} prefill_kernel = #attn.kernel<dense>
func.func @dense(%seq: !attn.sequence, %x: !h) -> !h {
  %kv = attn.cache_append @full, %seq, %x, %x : !h, !h
  %o = attn.attention %x, %kv {scale = 1.0 : f32} : !h -> !h
  return %o : !h
}

// REMARK: prefill kernel swa: a query sees its last 7 keys
// REMARK: decode kernel swa
// CHECK-LABEL: @window(
// CHECK: attn.attention {{.*}} {decode_kernel = #attn.kernel<swa>,{{.*}} prefill_kernel = #attn.kernel<swa>, {{.*}}window = 7 
func.func @window(%seq: !attn.sequence, %x: !h) -> !h {
  %kv = attn.cache_append @sliding, %seq, %x, %x : !h, !h
  %o = attn.attention %x, %kv {scale = 1.0 : f32, window = 7} : !h -> !h
  return %o : !h
}

// REMARK: prefill kernel swa: a query sees the keys of its own chunk of 7; scores are capped at 30{{.*}}; each head has a sink
// CHECK-LABEL: @options(
// CHECK: attn.attention {{.*}} {chunked, decode_kernel = #attn.kernel<swa>
func.func @options(%seq: !attn.sequence, %x: !h, %w: !attn.weight<2>) -> !h {
  %kv = attn.cache_append @sliding, %seq, %x, %x : !h, !h
  %o = attn.attention %x, %kv sinks(%w : !attn.weight<2>)
      {scale = 1.0 : f32, soft_cap = 30.0 : f32, window = 7, chunked} : !h -> !h
  return %o : !h
}

// REMARK: prefill kernel moba: each group keeps 8 blocks of 16 keys, with the first 0 and the last 1, by a learned gate, from position 100 on
// REMARK: decode kernel moba: each group keeps 5 blocks {{.*}}from position 200 on
// CHECK-LABEL: @moba_with_a_gate(
// CHECK: attn.attention {{.*}} {decode_kernel = #attn.kernel<moba>,{{.*}} prefill_kernel = #attn.kernel<moba>
func.func @moba_with_a_gate(%seq: !attn.sequence, %x: !h, %g: !attn.weight<2 x 16 x 8>) -> !h {
  %kv = attn.cache_append @sparse, %seq, %x, %x gate(%g : !attn.weight<2 x 16 x 8>) : !h, !h
  %o = attn.attention %x, %kv {scale = 1.0 : f32, moba = #both} : !h -> !h
  return %o : !h
}

// REMARK: prefill kernel moba: each head keeps 4 blocks
// REMARK: decode kernel dense: MoBA's decode_top_k is 0
// CHECK-LABEL: @moba_in_prefill(
// CHECK: attn.attention {{.*}} {decode_kernel = #attn.kernel<dense>,{{.*}} prefill_kernel = #attn.kernel<moba>
func.func @moba_in_prefill(%seq: !attn.sequence, %x: !h) -> !h {
  %kv = attn.cache_append @sparse, %seq, %x, %x : !h, !h
  %o = attn.attention %x, %kv {scale = 1.0 : f32, moba = #prefill_only} : !h -> !h
  return %o : !h
}

// REMARK: prefill kernel dense: MoBA's top_k is 0
// REMARK: decode kernel moba
// CHECK-LABEL: @moba_in_decode(
// CHECK: attn.attention {{.*}} {decode_kernel = #attn.kernel<moba>,{{.*}} prefill_kernel = #attn.kernel<dense>
func.func @moba_in_decode(%seq: !attn.sequence, %x: !h) -> !h {
  %kv = attn.cache_append @sparse, %seq, %x, %x : !h, !h
  %o = attn.attention %x, %kv {scale = 1.0 : f32, moba = #decode_only} : !h -> !h
  return %o : !h
}

// REMARK: [Missed] {{.*}}attention is not fused; by the mask, a query sees its last 7 keys
// CHECK-LABEL: @not_fused(
// CHECK-NOT: kernel
func.func @not_fused(%seq: !attn.sequence, %s: !attn.tensor<2 x T x S>) -> !attn.tensor<2 x T x S> {
  %m = attn.mask %s, %seq {window = 7} : <2 x T x S> -> <2 x T x S>
  return %m : !attn.tensor<2 x T x S>
}
