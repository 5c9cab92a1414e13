// RUN: attn-opt --attn-sink-row-selection %s | FileCheck %s
// RUN: attn-opt --attn-sink-row-selection --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!x = !attn.tensor<T x 4>
!r = !attn.tensor<R x 4>
!w = !attn.weight<4 x 4, f32>

// The input has two users, and is selected once.
// REMARK: [Passed] {{.*}}computes only the rows whose logits are wanted
// CHECK-LABEL: @through_a_residual_block(
// CHECK-NEXT: %[[X:.*]] = attn.select_rows
// CHECK-NEXT: attn.rms_norm %[[X]], {{.*}} -> <R x 4>
// CHECK-NEXT: attn.linear {{.*}} -> <R x 4>
// CHECK-NEXT: attn.bias_add {{.*}} -> <R x 4>
// CHECK-NEXT: attn.silu {{.*}} -> <R x 4>
// CHECK-NEXT: attn.mul {{.*}} -> <R x 4>
// CHECK-NEXT: attn.scale {{.*}} -> <R x 4>
// CHECK-NEXT: %[[Y:.*]] = attn.add %[[X]], {{.*}} -> <R x 4>
// CHECK-NEXT: return %[[Y]]
func.func @through_a_residual_block(%seq: !attn.sequence, %x: !x, %w: !w, %g: !attn.weight<4>) -> !r {
  %0 = attn.rms_norm %x, %g {epsilon = 0.5 : f32} : !x, <4> -> !x
  %1 = attn.linear %0, %w : !x, !w -> !x
  %2 = attn.bias_add %1, %g : !x, <4> -> !x
  %3 = attn.silu %2 : !x -> !x
  %4 = attn.mul %3, %0 : !x, !x -> !x
  %5 = attn.scale %4, 2.0 : !x -> !x
  %6 = attn.add %x, %5 : !x, !x -> !x
  %7 = attn.select_rows %6, %seq : !x -> !r
  return %7 : !r
}

// CHECK-LABEL: @fused_residual(
// CHECK-NEXT: %[[X:.*]] = attn.select_rows
// CHECK-NEXT: %[[Y:.*]] = attn.select_rows
// CHECK-NEXT: attn.linear %[[X]], %{{.*}} residual(%[[Y]] : !attn.tensor<R x 4>)
func.func @fused_residual(%seq: !attn.sequence, %x: !x, %y: !x, %w: !w) -> !r {
  %0 = attn.linear %x, %w residual(%y : !x) : !x, !w -> !x
  %1 = attn.select_rows %0, %seq : !x -> !r
  return %1 : !r
}

// REMARK: [Missed] {{.*}}computes every row: another user needs them
// CHECK-LABEL: @stops_at_a_second_user(
// CHECK-NEXT: attn.linear {{.*}} -> <T x 4>
// CHECK-NEXT: attn.select_rows
// CHECK-NEXT: attn.silu {{.*}} -> <R x 4>
func.func @stops_at_a_second_user(%seq: !attn.sequence, %x: !x, %w: !w) -> (!x, !r) {
  %0 = attn.linear %x, %w : !x, !w -> !x
  %1 = attn.silu %0 : !x -> !x
  %2 = attn.select_rows %1, %seq : !x -> !r
  return %0, %2 : !x, !r
}

// CHECK-LABEL: @stops_where_tokens_mix(
// CHECK-NEXT: attn.gemm {{.*}} -> <1 x T x 4>
// CHECK-NEXT: attn.reshape
// CHECK-NEXT: attn.select_rows
func.func @stops_where_tokens_mix(%seq: !attn.sequence, %p: !attn.tensor<1 x T x T>, %v: !attn.tensor<1 x T x 4>) -> !r {
  %0 = attn.gemm %p, %v : <1 x T x T>, <1 x T x 4> -> <1 x T x 4>
  %1 = attn.reshape %0 : <1 x T x 4> -> !x
  %2 = attn.select_rows %1, %seq : !x -> !r
  return %2 : !r
}

// CHECK-LABEL: @different_selections(
// CHECK-NEXT: attn.silu {{.*}} -> <T x 4>
func.func @different_selections(%seq: !attn.sequence, %other: !attn.sequence, %x: !x) -> (!r, !r) {
  %0 = attn.silu %x : !x -> !x
  %1 = attn.select_rows %0, %seq : !x -> !r
  %2 = attn.select_rows %0, %other : !x -> !r
  return %1, %2 : !r, !r
}

// Any kernel that is defined as token-wise follows.
// CHECK-LABEL: @layer_norm(
// CHECK: attn.select_rows
// CHECK-NEXT: attn.layer_norm {{.*}} -> <R x 8>
func.func @layer_norm(%seq: !attn.sequence, %x: !attn.tensor<T x 8>, %g: !attn.weight<8>) -> !attn.tensor<R x 8> {
  %n = attn.layer_norm %x, %g, %g {epsilon = 0.25 : f32} : <T x 8>, <8>, <8> -> <T x 8>
  %r = attn.select_rows %n, %seq : <T x 8> -> <R x 8>
  return %r : !attn.tensor<R x 8>
}
