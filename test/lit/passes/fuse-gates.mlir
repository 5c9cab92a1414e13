// RUN: attn-opt --attn-fuse-swiglu --attn-fuse-residual --attn-fuse-norm %s | FileCheck %s

!x = !attn.tensor<T x 4>
!one = !attn.tensor<T x 1>
!w = !attn.weight<4 x 4>
!p = !attn.weight<4 x 4, bf16>

// CHECK-LABEL: @settings_move_into_the_projection(
// CHECK: attn.linear {{.*}}gate_function = #attn.function<gelu>, gate_limit = 7.0{{.*}}swiglu
// CHECK-NEXT: return
func.func @settings_move_into_the_projection(%gw: !w, %uw: !w, %x: !x) -> !x {
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp : !x, !p -> !x
  %upp = attn.pack %uw : !w -> !p
  %up = attn.linear %x, %upp : !x, !p -> !x
  %y = attn.gate %gate, %up {gate_function = #attn.function<gelu>, gate_limit = 7.0 : f32}
      : !x, !x -> !x
  return %y : !x
}

// One gate for a whole row has no rows to interleave.
// CHECK-LABEL: @shared_gate_takes_the_sum(
// CHECK-NOT: swiglu
// CHECK: attn.gate {{.*}} residual(
// CHECK-NEXT: return
func.func @shared_gate_takes_the_sum(%gw: !attn.weight<1 x 4>, %uw: !w, %x: !x) -> !x {
  %gp = attn.pack %gw : <1 x 4> -> <1 x 4, bf16>
  %gate = attn.linear %x, %gp : !x, <1 x 4, bf16> -> !one
  %upp = attn.pack %uw : !w -> !p
  %up = attn.linear %x, %upp : !x, !p -> !x
  %y = attn.gate %gate, %up : !one, !x -> !x
  %z = attn.add %x, %y : !x, !x -> !x
  return %z : !x
}

// The projection would lose the sum.
// CHECK-LABEL: @norm_with_a_residual_stays(
// CHECK-NEXT: %[[N:.*]] = attn.rms_norm {{.*}} residual(
// CHECK-NEXT: attn.linear %[[N]], %{{[a-z0-9]+}} :
func.func @norm_with_a_residual_stays(%g: !attn.weight<4>, %w: !p, %x: !x) -> !x {
  %n = attn.rms_norm %x, %g {epsilon = 0.0 : f32} : !x, <4> -> !x
  %s = attn.add %x, %n : !x, !x -> !x
  %y = attn.linear %s, %w : !x, !p -> !x
  return %y : !x
}
