// RUN: attn-opt --attn-fuse-rope %s | FileCheck %s
// RUN: attn-opt --attn-fuse-rope --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!h = !attn.tensor<T x 2 x 8>
!a = !attn.tensor<T x 8>
!g = !attn.weight<8>

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}

// REMARK: [Passed] {{.*}}fused RoPE of the keys into cache_append
// REMARK: [Passed] {{.*}}fused the norm of the keys into cache_append
// REMARK: [Passed] {{.*}}fused RoPE of the queries into attention
// CHECK-LABEL: @norm_then_rope(
// CHECK-SAME: !attn.sequence, %[[Q:[a-z0-9]+]]: {{.*}}, %[[K:[a-z0-9]+]]: {{.*}}, %[[A:[a-z0-9]+]]: {{.*}}, %[[QG:[a-z0-9]+]]: {{.*}}, %[[KG:[a-z0-9]+]]:
// CHECK-NEXT: attn.cache_append @l, %{{.*}}, %[[K]], %[[K]] norm(%[[KG]] : {{.*}} rope(%[[A]] : {{.*}} {norm_epsilon = 2.5
// CHECK-NEXT: attn.attention %[[Q]], %{{.*}} norm(%[[QG]] : {{.*}} rope(%[[A]] : {{.*}} {norm_epsilon = 5.0
func.func @norm_then_rope(%seq: !attn.sequence, %q: !h, %k: !h, %a: !a, %qg: !g, %kg: !g) -> !h {
  %qn = attn.rms_norm %q, %qg {epsilon = 0.5 : f32} : !h, !g -> !h
  %kn = attn.rms_norm %k, %kg {epsilon = 0.25 : f32} : !h, !g -> !h
  %qr = attn.rope %qn, %a : !h, !a -> !h
  %kr = attn.rope %kn, %a : !h, !a -> !h
  %kv = attn.cache_append @l, %seq, %kr, %k : !h, !h
  %o = attn.attention %qr, %kv {scale = 1.0 : f32} : !h -> !h
  return %o : !h
}

// CHECK-LABEL: @rope_then_norm(
// CHECK-NEXT: attn.rope
// CHECK-NEXT: attn.cache_append {{.*}} norm(%{{.*}} : !attn.weight<8>) {norm_epsilon
func.func @rope_then_norm(%seq: !attn.sequence, %k: !h, %a: !a, %g: !g) -> !attn.cache {
  %0 = attn.rope %k, %a : !h, !a -> !h
  %1 = attn.rms_norm %0, %g {epsilon = 0.5 : f32} : !h, !g -> !h
  %kv = attn.cache_append @l, %seq, %1, %k : !h, !h
  return %kv : !attn.cache
}

// REMARK: [Missed] {{.*}}what is already fused comes after it
// CHECK-LABEL: @rope_before_a_fused_norm(
// CHECK-NEXT: attn.rope
func.func @rope_before_a_fused_norm(%seq: !attn.sequence, %k: !h, %a: !a, %g: !g) -> !attn.cache {
  %0 = attn.rope %k, %a : !h, !a -> !h
  %kv = attn.cache_append @l, %seq, %0, %k norm(%g : !g) {norm_epsilon = 0.5 : f32} : !h, !h
  return %kv : !attn.cache
}

// CHECK-LABEL: @rotated_twice(
// CHECK-NEXT: attn.rope
func.func @rotated_twice(%seq: !attn.sequence, %k: !h, %a: !a) -> !attn.cache {
  %0 = attn.rope %k, %a : !h, !a -> !h
  %kv = attn.cache_append @l, %seq, %0, %k rope(%a : !a) : !h, !h
  return %kv : !attn.cache
}

// The cache rotates only keys.
// REMARK: [Missed] {{.*}}it has another user
// CHECK-LABEL: @also_the_values(
// CHECK-NEXT: attn.rope
// CHECK-NOT: rope(
func.func @also_the_values(%seq: !attn.sequence, %k: !h, %a: !a) -> !attn.cache {
  %0 = attn.rope %k, %a : !h, !a -> !h
  %kv = attn.cache_append @l, %seq, %0, %0 : !h, !h
  return %kv : !attn.cache
}

// CHECK-LABEL: @other_pairs(
// CHECK-NEXT: attn.cache_append {{.*}} rope({{.*}} {adjacent}
// CHECK-NEXT: attn.attention {{.*}} rope({{.*}} {scale = 1.000000e+00 : f32, trailing}
func.func @other_pairs(%seq: !attn.sequence, %x: !h, %a: !attn.tensor<T x 4>) -> !h {
  %k = attn.rope %x, %a {adjacent} : !h, <T x 4> -> !h
  %q = attn.rope %x, %a {trailing} : !h, <T x 4> -> !h
  %kv = attn.cache_append @l, %seq, %k, %x : !h, !h
  %o = attn.attention %q, %kv {scale = 1.0 : f32} : !h -> !h
  return %o : !h
}

// CHECK-LABEL: @inverse(
// CHECK-NEXT: attn.rope
func.func @inverse(%seq: !attn.sequence, %x: !h, %a: !a) -> !attn.cache {
  %k = attn.rope %x, %a {inverse} : !h, !a -> !h
  %kv = attn.cache_append @l, %seq, %k, %x : !h, !h
  return %kv : !attn.cache
}
