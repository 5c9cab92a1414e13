// RUN: attn-opt --attn-skip-neurons %s | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: attn-opt --attn-skip-neurons=smooth %s | FileCheck %s --check-prefixes=CHECK,SMOOTH

!x = !attn.tensor<T x 4>
!y = !attn.tensor<T x 20>
!w = !attn.weight<20 x 4>
!p = !attn.weight<20 x 4, bf16>
!dw = !attn.weight<4 x 20>
!dp = !attn.weight<4 x 20, bf16>

// CHECK-LABEL: @gated(
// CHECK-SAME: %[[G:[a-z0-9]+]]: {{[^,]*}}, %[[U:[a-z0-9]+]]: {{[^,]*}}, %[[D:[a-z0-9]+]]: {{[^,]*}}, %[[X:[a-z0-9]+]]:
// CHECK-NEXT: %[[GATE:.*]] = attn.pack %[[G]] :
// CHECK-NEXT: %[[UP:.*]] = attn.pack %[[U]] {by_rows}
// CHECK-NEXT: %[[T:.*]] = attn.transposed %[[D]]
// CHECK-NEXT: %[[DOWN:.*]] = attn.pack %[[T]] {by_rows}
// CHECK-NEXT: %[[Y:.*]] = attn.sparse_ffn %[[X]], %[[GATE]], %[[DOWN]] up(%[[UP]] {{.*}}<relu>, gate_threshold = 2.5
// CHECK-NEXT: return %[[Y]]
func.func @gated(%gw: !w, %uw: !w, %dw: !dw, %x: !x) -> !x {
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp : !x, !p -> !y
  %upp = attn.pack %uw : !w -> !p
  %up = attn.linear %x, %upp : !x, !p -> !y
  %a = attn.gate %gate, %up {gate_function = #attn.function<relu>, gate_threshold = 0.25 : f32} : !y, !y -> !y
  %dp = attn.pack %dw : !dw -> !dp
  %y = attn.linear %a, %dp : !y, !dp -> !x
  return %y : !x
}

// CHECK-LABEL: @plain_with_biases(
// CHECK-SAME: %[[GB:[a-z0-9]+]]: !attn.weight<20>, %[[DB:[a-z0-9]+]]: !attn.weight<4>
// CHECK-NOT: up(
// CHECK: %[[Y:.*]] = attn.sparse_ffn {{.*}} gate_bias(%[[GB]]
// CHECK-NEXT: attn.bias_add %[[Y]], %[[DB]]
func.func @plain_with_biases(%gb: !attn.weight<20>, %db: !attn.weight<4>, %gw: !w, %dw: !dw, %x: !x) -> !x {
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp bias(%gb : !attn.weight<20>) : !x, !p -> !y
  %a = attn.relu %gate : !y -> !y
  %dp = attn.pack %dw : !dw -> !dp
  %y = attn.linear %a, %dp bias(%db : !attn.weight<4>) : !y, !dp -> !x
  return %y : !x
}

// Another user needs every neuron.
// CHECK-LABEL: @second_user(
// CHECK-NOT: sparse_ffn
func.func @second_user(%gw: !w, %dw: !dw, %x: !x) -> (!x, !y) {
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp : !x, !p -> !y
  %a = attn.relu %gate : !y -> !y
  %dp = attn.pack %dw : !dw -> !dp
  %y = attn.linear %a, %dp : !y, !dp -> !x
  return %y, %a : !x, !y
}

// Its blocks run across neurons, so it would be rounded again.
// CHECK-LABEL: @imported_codes(
// EXACT-NOT: sparse_ffn
// SMOOTH: attn.sparse_ffn
func.func @imported_codes(%gw: !w, %dw: !dw, %x: !x) -> !x {
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp : !x, !p -> !y
  %a = attn.relu %gate : !y -> !y
  %dp = attn.pack %dw : !dw -> <4 x 20, int4>
  %y = attn.linear %a, %dp : !y, <4 x 20, int4> -> !x
  return %y : !x
}

// A SiLU is never 0, so skipping would only be slower.
// CHECK-LABEL: @smooth(
// EXACT-NOT: sparse_ffn
// SMOOTH: attn.sparse_ffn
func.func @smooth(%x: !x) -> !x {
  %gw = attn.weight "gate" : !w
  %gp = attn.pack %gw : !w -> !p
  %gate = attn.linear %x, %gp : !x, !p -> !y
  %uw = attn.weight "up" : !w
  %upp = attn.pack %uw : !w -> !p
  %up = attn.linear %x, %upp : !x, !p -> !y
  %act = attn.silu %gate : !y -> !y
  %a = attn.mul %act, %up : !y, !y -> !y
  %dw = attn.weight "down" {role = #attn.role<down>} : !dw
  %dp = attn.pack %dw : !dw -> !dp
  %y = attn.linear %a, %dp : !y, !dp -> !x
  return %y : !x
}
