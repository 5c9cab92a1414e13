// RUN: attn-opt --attn-predict-neurons=rank=2 %s | FileCheck %s

!x = !attn.tensor<T x 4>
!w = !attn.weight<20 x 4>
!p = !attn.weight<20 x 4, bf16>

// CHECK-LABEL: @rectified(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK-DAG: %[[G:.*]] = attn.weight "mlp.gate.weight"
// CHECK-DAG: %[[RATES:.*]] = attn.weight "mlp.firing_rates" {measured} : <20>
// CHECK: %[[SORTED:.*]] = attn.sort_rows %[[G]] by %[[RATES]]
// CHECK-NEXT: %[[GATE:.*]] = attn.pack %[[SORTED]] {by_rows}
// CHECK-NEXT: attn.sort_rows {{.*}} by %[[RATES]]
// CHECK: %[[NARROW:.*]] = attn.linear %[[X]], {{.*}} -> <T x 2>
// CHECK-COUNT-2: attn.sort_rows {{.*}} by %[[RATES]]
// CHECK: %[[SCORES:.*]] = attn.linear %[[NARROW]], {{.*}} bias({{.*}} -> <T x 20>
// CHECK-NEXT: attn.sparse_ffn %[[X]], %[[GATE]], {{.*}} wanted(%[[SCORES]]
func.func @rectified(%x: !x) -> !x {
  %gw = attn.weight "mlp.gate.weight" : !w
  %gp = attn.pack %gw : !w -> !p
  %dw = attn.weight "mlp.down.weight" : !w
  %dp = attn.pack %dw {by_rows} : !w -> !p
  %y = attn.sparse_ffn %x, %gp, %dp {gate_function = #attn.function<relu>} : !x, !p, !p -> !x
  return %y : !x
}

// CHECK-LABEL: @smooth(
// CHECK-NOT: attn.linear
// CHECK: %[[MEASURED:.*]] = attn.weight "mlp.floors" {measured}
// CHECK-NEXT: %[[FLOORS:.*]] = attn.sort_rows %[[MEASURED]]
// CHECK-NEXT: attn.sparse_ffn {{.*}} floors(%[[FLOORS]]
func.func @smooth(%x: !x) -> !x {
  %gw = attn.weight "mlp.gate.weight" : !w
  %gp = attn.pack %gw : !w -> !p
  %dw = attn.weight "mlp.down.weight" : !w
  %dp = attn.pack %dw {by_rows} : !w -> !p
  %y = attn.sparse_ffn %x, %gp, %dp : !x, !p, !p -> !x
  return %y : !x
}

// Sorting would part its neurons from their scores.
// CHECK-LABEL: @chooses_already(
// CHECK-NOT: sort_rows
func.func @chooses_already(%x: !x, %scores: !attn.tensor<T x 20>) -> !x {
  %gw = attn.weight "mlp.gate.weight" : !w
  %gp = attn.pack %gw : !w -> !p
  %dw = attn.weight "mlp.down.weight" : !w
  %dp = attn.pack %dw {by_rows} : !w -> !p
  %y = attn.sparse_ffn %x, %gp, %dp wanted(%scores : !attn.tensor<T x 20>) : !x, !p, !p -> !x
  return %y : !x
}
