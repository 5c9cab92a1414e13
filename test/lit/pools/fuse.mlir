// RUN: attn-opt --attn-fuse-tied-attention --attn-select-kernels %s | FileCheck %s
// RUN: attn-opt --attn-fuse-tied-attention --attn-select-kernels --remarks-filter='.*' \
// RUN:   --mlir-disable-threading %s 2>&1 >/dev/null | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!q = !attn.tensor<4 x T x 8>
!k = !attn.tensor<T x 1 x 8>
!kv = !attn.tensor<1 x S x 8>
!s = !attn.tensor<4 x T x S>
!at = !attn.tensor<T x 3>
!w = !attn.weight<4>

attn.cache_layer @recent f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
attn.cache_layer @entries f16 {heads = 1, key_dim = 8, value_dim = 0, stride = 4, tied}

// REMARK: [Passed] {{.*}}fused a window into tied attention
// CHECK-LABEL: @window(
// CHECK: attn.tied_attention %{{[0-9]+}}, %{{[0-9]+}} sinks({{.*}} scale = 2.500000e-01 : f32, window = 7 : i64}
// CHECK-NOT: attn.gemm
func.func @window(%seq: !attn.sequence, %q: !q, %k: !k, %w: !w) -> !q {
  %kv = attn.cache_append @recent, %seq, %k : !k
  %ks = attn.cache_read %kv keys : !kv
  %s = attn.gemm %q, %ks {alpha = 0.25 : f32, transpose_b} : !q, !kv -> !s
  %m = attn.mask %s, %seq {window = 7} : !s -> !s
  %p = attn.softmax %m sinks(%w : !w) : !s -> !s
  %o = attn.gemm %p, %ks : !s, !kv -> !q
  return %o : !q
}

// REMARK: [Passed] {{.*}}fused a window and pooled entries into tied attention
// REMARK: prefill kernel swa: a query sees its last 7 keys, and entries that pool 4 tokens each: the 3 that its indexer selects; each head has a sink
// CHECK-LABEL: @window_and_entries(
// CHECK-NEXT: %[[RECENT:.*]] = attn.cache_append @recent
// CHECK-NEXT: %[[ENTRIES:.*]] = attn.cache_append @entries
// CHECK: attn.tied_attention %{{.*}}, %[[RECENT]] pooled(%[[ENTRIES]]) positions({{.*}} sinks(
// CHECK-NOT: attn.gemm
func.func @window_and_entries(%seq: !attn.sequence, %q: !q, %k: !k, %w: !w, %at: !at) -> !q {
  %kv = attn.cache_append @recent, %seq, %k : !k
  %pv = attn.cache_append @entries, %seq, %k : !k
  %ks = attn.cache_read %kv keys : !kv
  %ps = attn.cache_read %pv keys : !kv
  %s1 = attn.gemm %q, %ks {transpose_b} : !q, !kv -> !s
  %s2 = attn.gemm %q, %ps {transpose_b} : !q, !kv -> !s
  %m1 = attn.mask %s1, %seq {window = 7} : !s -> !s
  %m2 = attn.mask %s2, %seq positions(%at : !at) {stride = 4} : !s -> !s
  %p1 = attn.softmax %m1 sinks(%w : !w) beside(%m2 : !s) : !s -> !s
  %p2 = attn.softmax %m2 sinks(%w : !w) beside(%m1 : !s) : !s -> !s
  %o1 = attn.gemm %p1, %ks : !s, !kv -> !q
  %o2 = attn.gemm %p2, %ps : !s, !kv -> !q
  %o = attn.add %o2, %o1 : !q, !q -> !q
  return %o : !q
}

// The sink is in only one of the two softmaxes, so they are not parts of one.
// CHECK-LABEL: @two_softmaxes(
// CHECK-NOT: attn.tied_attention
func.func @two_softmaxes(%seq: !attn.sequence, %q: !q, %k: !k, %w: !w) -> !q {
  %kv = attn.cache_append @recent, %seq, %k : !k
  %pv = attn.cache_append @entries, %seq, %k : !k
  %ks = attn.cache_read %kv keys : !kv
  %ps = attn.cache_read %pv keys : !kv
  %s1 = attn.gemm %q, %ks {transpose_b} : !q, !kv -> !s
  %s2 = attn.gemm %q, %ps {transpose_b} : !q, !kv -> !s
  %m1 = attn.mask %s1, %seq {window = 7} : !s -> !s
  %m2 = attn.mask %s2, %seq {stride = 4} : !s -> !s
  %p1 = attn.softmax %m1 sinks(%w : !w) beside(%m2 : !s) : !s -> !s
  %p2 = attn.softmax %m2 beside(%m1 : !s) : !s -> !s
  %o1 = attn.gemm %p1, %ks : !s, !kv -> !q
  %o2 = attn.gemm %p2, %ps : !s, !kv -> !q
  %o = attn.add %o1, %o2 : !q, !q -> !q
  return %o : !q
}

// The mask sees only every other entry.
// CHECK-LABEL: @another_stride(
// CHECK-NOT: attn.tied_attention
func.func @another_stride(%seq: !attn.sequence, %q: !q, %k: !k) -> !q {
  %kv = attn.cache_append @recent, %seq, %k : !k
  %pv = attn.cache_append @entries, %seq, %k : !k
  %ks = attn.cache_read %kv keys : !kv
  %ps = attn.cache_read %pv keys : !kv
  %s1 = attn.gemm %q, %ks {transpose_b} : !q, !kv -> !s
  %s2 = attn.gemm %q, %ps {transpose_b} : !q, !kv -> !s
  %m1 = attn.mask %s1, %seq {window = 7} : !s -> !s
  %m2 = attn.mask %s2, %seq {stride = 8} : !s -> !s
  %p1 = attn.softmax %m1 beside(%m2 : !s) : !s -> !s
  %p2 = attn.softmax %m2 beside(%m1 : !s) : !s -> !s
  %o1 = attn.gemm %p1, %ks : !s, !kv -> !q
  %o2 = attn.gemm %p2, %ps : !s, !kv -> !q
  %o = attn.add %o1, %o2 : !q, !q -> !q
  return %o : !q
}
