// RUN: attn-opt --attn-fuse-recurrence %s | FileCheck %s

!x = !attn.tensor<T x 8>
!filter = !attn.weight<4 x 8>
!v = !attn.tensor<T x 2 x 16>
!g = !attn.tensor<T x 2>
!w = !attn.weight<2>
!gain = !attn.weight<16>

// CHECK-LABEL: @silu(
// CHECK-NEXT: attn.causal_conv {{.*}} {silu}
// CHECK-NEXT: return
func.func @silu(%s: !attn.sequence, %x: !x, %w: !filter) -> !x {
  %0 = attn.causal_conv %x, %w, %s : !x, !filter -> !x
  %1 = attn.silu %0 : !x -> !x
  return %1 : !x
}

// The sum needs the result before SiLU.
// CHECK-LABEL: @another_user(
// CHECK: attn.silu
func.func @another_user(%s: !attn.sequence, %x: !x, %w: !filter) -> !x {
  %0 = attn.causal_conv %x, %w, %s : !x, !filter -> !x
  %1 = attn.silu %0 : !x -> !x
  %2 = attn.add %0, %1 : !x, !x -> !x
  return %2 : !x
}

// CHECK-LABEL: @norm_and_gate(
// CHECK-SAME: %[[Z:[a-z0-9]+]]: {{[^,]*}}, %[[GAIN:[a-z0-9]+]]: !attn.weight<16>
// CHECK-NEXT: attn.delta_rule {{.*}} norm(%[[GAIN]] : {{.*}} gate(%[[Z]] : {{.*}}norm_epsilon = 2.5
// CHECK-NEXT: return
func.func @norm_and_gate(%s: !attn.sequence, %v: !v, %g: !g, %w: !w, %z: !v, %gain: !gain) -> !v {
  %0 = attn.delta_rule %v, %v, %v, %g, %g, %w, %w, %s : !v, !v, !v, !g, !g, !w, !w -> !v
  %1 = attn.rms_norm %0, %gain {epsilon = 0.25 : f32} : !v, !gain -> !v
  %2 = attn.gate %z, %1 : !v, !v -> !v
  return %2 : !v
}

// The kernel normalises before it gates.
// CHECK-LABEL: @gate_then_norm(
// CHECK-NEXT: attn.delta_rule {{.*}} gate(
// CHECK-NEXT: attn.rms_norm
func.func @gate_then_norm(%s: !attn.sequence, %v: !v, %g: !g, %w: !w, %z: !v, %gain: !gain) -> !v {
  %0 = attn.delta_rule %v, %v, %v, %g, %g, %w, %w, %s gate(%z : !v)
      : !v, !v, !v, !g, !g, !w, !w -> !v
  %1 = attn.rms_norm %0, %gain {epsilon = 0.25 : f32} : !v, !gain -> !v
  return %1 : !v
}

// CHECK-LABEL: @sigmoid_gate(
// CHECK: attn.gate
func.func @sigmoid_gate(%s: !attn.sequence, %v: !v, %g: !g, %w: !w, %z: !v) -> !v {
  %0 = attn.delta_rule %v, %v, %v, %g, %g, %w, %w, %s : !v, !v, !v, !g, !g, !w, !w -> !v
  %1 = attn.gate %z, %0 {gate_function = #attn.function<sigmoid>} : !v, !v -> !v
  return %1 : !v
}
