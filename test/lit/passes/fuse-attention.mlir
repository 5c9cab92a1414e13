// RUN: attn-opt --attn-fuse-attention %s | FileCheck %s
// RUN: attn-opt --attn-fuse-attention --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!q = !attn.tensor<T x 4 x 8>
!k = !attn.tensor<T x 2 x 8>
!qt = !attn.tensor<4 x T x 8, strides [8, 32, 1]>
!kv = !attn.tensor<2 x S x 8>
!s = !attn.tensor<4 x T x S>
!o = !attn.tensor<4 x T x 8>
#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>

attn.cache_layer @full f16 {heads = 2, key_dim = 8, value_dim = 8}
attn.cache_layer @sliding f16 {heads = 2, key_dim = 8, value_dim = 8, window = 7}
attn.cache_layer @sparse f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}

// REMARK: [Passed] {{.*}}fused GEMM, mask, softmax and GEMM into attention
// CHECK-LABEL: @dense(
// CHECK-SAME: !attn.sequence, %[[Q:[a-z0-9]+]]:
// CHECK-NEXT: %[[KV:.*]] = attn.cache_append
// CHECK-NEXT: %[[O:.*]] = attn.attention %[[Q]], %[[KV]] {scale = 2.500000e-01 : f32}
// CHECK-NEXT: %[[T:.*]] = attn.transpose %[[O]] [1, 0, 2]
// CHECK-NEXT: attn.silu %[[T]]
func.func @dense(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// CHECK-LABEL: @window(
// CHECK: attn.attention {{.*}} {scale = 2.500000e-01 : f32, window = 7 : i64}
func.func @window(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @sliding, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq {window = 7} : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// CHECK-LABEL: @chunks_cap_and_sinks(
// CHECK-SAME: %[[SINKS:[a-z0-9]+]]: !attn.weight<4>
// CHECK-NEXT: attn.cache_append
// CHECK-NEXT: attn.attention {{.*}} sinks(%[[SINKS]] : {{.*}} {chunked, scale = 2.500000e-01 : f32, soft_cap = 5.000000e+01 : f32, window = 7 : i64}
func.func @chunks_cap_and_sinks(%seq: !attn.sequence, %q: !q, %k: !k, %w: !attn.weight<4>) -> !o {
  %kv = attn.cache_append @sliding, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %c = attn.soft_cap %s, 50.0 : !s -> !s
  %m = attn.mask %c, %seq {window = 7, chunked} : !s -> !s
  %p = attn.softmax %m sinks(%w : !attn.weight<4>) : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// A cap after the mask would bring the hidden keys back.
// CHECK-LABEL: @cap_after_the_mask(
// CHECK-NOT: attn.attention
// CHECK: return
func.func @cap_after_the_mask(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %c = attn.soft_cap %m, 50.0 : !s -> !s
  %p = attn.softmax %c : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  return %o : !o
}

// CHECK-LABEL: @two_layers_read_one_cache(
// CHECK-NEXT: %[[KV:.*]] = attn.cache_append
// CHECK: attn.attention %{{.*}}, %[[KV]]
// CHECK: attn.attention %{{.*}}, %[[KV]]
func.func @two_layers_read_one_cache(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %s2 = attn.gemm %o, %ks {transpose_b} : !o, !kv -> !s
  %m2 = attn.mask %s2, %seq : !s -> !s
  %p2 = attn.softmax %m2 : !s -> !s
  %o2 = attn.gemm %p2, %vs : !s, !kv -> !o
  return %o2 : !o
}

// CHECK-LABEL: @moba(
// CHECK-NEXT: attn.cache_append
// CHECK-NEXT: attn.attention {{.*}} {moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>, scale
func.func @moba(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @sparse, %seq, %k, %k : !k, !k
  %keep = attn.moba_select %q, %kv {moba = #moba} : !q -> !s
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq selection(%keep : !s) : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// CHECK-LABEL: @keys_transposed_by_a_view(
// CHECK-NEXT: attn.cache_append
// CHECK-NEXT: attn.attention {{.*}} {scale = 1.000000e+00 : f32}
func.func @keys_transposed_by_a_view(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %kt = attn.transpose %ks [0, 2, 1] : !kv -> <2 x 8 x S, strides [8 * S, 1, 8]>
  %s = attn.gemm %qt, %kt : !qt, <2 x 8 x S, strides [8 * S, 1, 8]> -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// CHECK-LABEL: @queries_by_columns(
// CHECK: %[[Q:.*]] = attn.contiguous {{.*}} -> <T x 4 x 8>
// CHECK-NEXT: attn.attention %[[Q]]
func.func @queries_by_columns(%seq: !attn.sequence, %q: !q, %k: !k, %c: !attn.tensor<4 x T x 8, strides [8 * T, 1, T]>) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %c, %ks {transpose_b} : <4 x T x 8, strides [8 * T, 1, T]>, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// CHECK-LABEL: @scaled_and_returned_heads_first(
// CHECK: attn.attention
// CHECK-NEXT: attn.scale {{.*}}, 3.0
// CHECK-NEXT: attn.transpose
// CHECK-NEXT: attn.contiguous
func.func @scaled_and_returned_heads_first(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs {alpha = 3.0 : f32} : !s, !kv -> !o
  return %o : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: the softmax is not of masked scores
// CHECK-LABEL: @not_causal(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @not_causal(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %p = attn.softmax %s : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: the masked scores are not a GEMM's
// CHECK-LABEL: @scale_not_folded(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @scale_not_folded(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %u = attn.gemm %qt, %ks {transpose_b} : !qt, !kv -> !s
  %s = attn.scale %u, 0.25 : !s -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: the scores or the probabilities have another user
// CHECK-LABEL: @probabilities_wanted(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @probabilities_wanted(%seq: !attn.sequence, %q: !q, %k: !k) -> (!o, !s) {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  return %o, %p : !o, !s
}

// REMARK: [Missed] {{.*}}did not fuse attention: the scores or the probabilities have another user
// CHECK-LABEL: @scores_wanted(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @scores_wanted(%seq: !attn.sequence, %q: !q, %k: !k) -> (!o, !s) {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  return %o, %s : !o, !s
}

// REMARK: [Missed] {{.*}}did not fuse attention: the GEMMs do not read the keys and values of one cache
// CHECK-LABEL: @values_of_another_layer(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @values_of_another_layer(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %other = attn.cache_append @sparse, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %other values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: the GEMMs do not read the keys and values of one cache
// CHECK-LABEL: @values_used_as_keys(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @values_used_as_keys(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @full, %seq, %k, %k : !k, !k
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %vs {transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: no kernel has both
// CHECK-LABEL: @window_and_selection(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @window_and_selection(%seq: !attn.sequence, %q: !q, %k: !k) -> !o {
  %kv = attn.cache_append @sparse, %seq, %k, %k : !k, !k
  %keep = attn.moba_select %q, %kv {moba = #moba} : !q -> !s
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq selection(%keep : !s) {window = 7} : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}

// REMARK: [Missed] {{.*}}did not fuse attention: the selection is not made for these queries
// CHECK-LABEL: @selected_by_other_queries(
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @selected_by_other_queries(%seq: !attn.sequence, %q: !q, %k: !k, %other: !q) -> !o {
  %kv = attn.cache_append @sparse, %seq, %k, %k : !k, !k
  %keep = attn.moba_select %other, %kv {moba = #moba} : !q -> !s
  %ks = attn.cache_read %kv keys : !kv
  %vs = attn.cache_read %kv values : !kv
  %qt = attn.transpose %q [1, 0, 2] : !q -> !qt
  %s = attn.gemm %qt, %ks {alpha = 0.25 : f32, transpose_b} : !qt, !kv -> !s
  %m = attn.mask %s, %seq selection(%keep : !s) : !s -> !s
  %p = attn.softmax %m : !s -> !s
  %o = attn.gemm %p, %vs : !s, !kv -> !o
  %y = attn.silu %o : !o -> !o
  return %y : !o
}
