// RUN: attn-opt --attn-fuse-bias %s | FileCheck %s
// RUN: attn-opt --attn-fuse-bias --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!x = !attn.tensor<T x 4>
!w = !attn.weight<4 x 4, f32>
!b = !attn.weight<4>

// REMARK: [Passed] {{.*}}Function=layers.3 {{.*}}fused the bias into self_attn.q_proj
// CHECK-LABEL: @bias_defined_later(
// CHECK: %[[B:.*]] = attn.weight "bias"
// CHECK-NEXT: %[[Y:.*]] = attn.linear {{.*}} bias(%[[B]] :
// CHECK-NEXT: return %[[Y]]
func.func @bias_defined_later(%x: !x) -> !x {
  %w = attn.weight "model.layers.3.self_attn.q_proj.weight" {layer = 3} : <4 x 4>
  %p = attn.pack %w : <4 x 4> -> !w
  %0 = attn.linear %x, %p : !x, !w -> !x
  %b = attn.weight "bias" : !b
  %1 = attn.bias_add %0, %b : !x, !b -> !x
  return %1 : !x
}

// REMARK: [Missed] {{.*}}it has another user
// CHECK-LABEL: @second_user(
// CHECK: attn.bias_add
func.func @second_user(%x: !x, %w: !w, %b: !b) -> (!x, !x) {
  %0 = attn.linear %x, %w : !x, !w -> !x
  %1 = attn.bias_add %0, %b : !x, !b -> !x
  return %0, %1 : !x, !x
}

// REMARK: [Missed] {{.*}}it already has an epilogue
// CHECK-LABEL: @after_an_epilogue(
// CHECK-COUNT-3: attn.bias_add
func.func @after_an_epilogue(%x: !x, %w: !w, %b: !b, %gate_up: !attn.weight<32 x 4, f32>) -> !x {
  %0 = attn.linear %x, %w bias(%b : !b) : !x, !w -> !x
  %1 = attn.bias_add %0, %b : !x, !b -> !x
  %2 = attn.linear %1, %gate_up {swiglu} : !x, <32 x 4, f32> -> !x
  %3 = attn.bias_add %2, %b : !x, !b -> !x
  %4 = attn.linear %3, %w residual(%x : !x) : !x, !w -> !x
  %5 = attn.bias_add %4, %b : !x, !b -> !x
  return %5 : !x
}
