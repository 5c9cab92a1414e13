// RUN: attn-opt --attn-merge-projections %s | FileCheck %s
// RUN: attn-opt --attn-merge-projections --remarks-filter='.*' --mlir-disable-threading %s 2>&1 >/dev/null \
// RUN:   | grep ' remark: ' | FileCheck %s --check-prefix=REMARK

!x = !attn.tensor<T x 4>
!w = !attn.weight<4 x 4>
!p = !attn.weight<4 x 4, f16>

// The first result is used before the second projection's weights are named.
// REMARK: [Passed] {{.*}}Function=layers.0 {{.*}}merged attn.q+k into one projection
// CHECK-LABEL: @with_biases(
// CHECK-DAG: %[[QW:.*]] = attn.weight "layers.0.attn.q.weight"
// CHECK-DAG: %[[QB:.*]] = attn.weight "layers.0.attn.q.bias"
// CHECK-DAG: %[[KW:.*]] = attn.weight "layers.0.attn.k.weight"
// CHECK-DAG: %[[KB:.*]] = attn.weight "layers.0.attn.k.bias"
// CHECK: %[[W:.*]] = attn.concat_rows %[[QW]], %[[KW]] {{.*}} -> <10 x 4>
// CHECK-NEXT: %[[B:.*]] = attn.concat_rows %[[QB]], %[[KB]] {{.*}} -> <10>
// CHECK-NEXT: %[[P:.*]] = attn.pack %[[W]] : <10 x 4> -> <10 x 4, f16>
// CHECK-NEXT: %[[Y:.*]] = attn.linear %{{.*}}, %[[P]] bias(%[[B]] : {{.*}} {alpha = 2.0
// CHECK-NEXT: attn.slice %[[Y]] from 0 : <T x 10> -> <T x 4, strides [10, 1]>
// CHECK-NEXT: attn.silu
// CHECK-NEXT: attn.slice %[[Y]] from 4 : <T x 10> -> <T x 6, strides [10, 1]>
// CHECK-NEXT: attn.reshape {{.*}} -> <T x 2 x 3, strides [10, 3, 1]>
func.func @with_biases(%x: !x) -> (!x, !attn.tensor<T x 2 x 3>) {
  %qw = attn.weight "layers.0.attn.q.weight" {layer = 0} : !w
  %qb = attn.weight "layers.0.attn.q.bias" {layer = 0} : <4>
  %qp = attn.pack %qw : !w -> !p
  %q = attn.linear %x, %qp bias(%qb : !attn.weight<4>) {alpha = 2.0 : f32} : !x, !p -> !x
  %0 = attn.silu %q : !x -> !x
  %kw = attn.weight "layers.0.attn.k.weight" {layer = 0} : <6 x 4>
  %kb = attn.weight "layers.0.attn.k.bias" {layer = 0} : <6>
  %kp = attn.pack %kw : <6 x 4> -> <6 x 4, f16>
  %k = attn.linear %x, %kp bias(%kb : !attn.weight<6>) {alpha = 2.0 : f32} : !x, <6 x 4, f16> -> <T x 6>
  %1 = attn.reshape %k : <T x 6> -> <T x 2 x 3>
  %2 = attn.silu %1 : <T x 2 x 3> -> <T x 2 x 3>
  return %0, %2 : !x, !attn.tensor<T x 2 x 3>
}

// CHECK-LABEL: @keeps_norm_and_importance(
// CHECK-NEXT: %[[I:.*]] = attn.importance
// CHECK-NEXT: attn.concat_rows
// CHECK-NEXT: attn.pack %{{.*}} importance(%[[I]] : {{.*}} -> <8 x 4, q4>
// CHECK-NEXT: attn.linear {{.*}} norm({{.*}} {norm_epsilon = 5.0
func.func @keeps_norm_and_importance(%x: !x, %w: !w, %g: !attn.weight<4>) -> !x {
  %i = attn.importance %w : !w -> <4>
  %ap = attn.pack %w importance(%i : !attn.weight<4>) : !w -> <4 x 4, q4>
  %bp = attn.pack %w importance(%i : !attn.weight<4>) : !w -> <4 x 4, q4>
  %a = attn.linear %x, %ap norm(%g : !attn.weight<4>) {norm_epsilon = 0.5 : f32} : !x, <4 x 4, q4> -> !x
  %b = attn.linear %x, %bp norm(%g : !attn.weight<4>) {norm_epsilon = 0.5 : f32} : !x, <4 x 4, q4> -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: their weight types differ
// CHECK-LABEL: @types(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @types(%x: !x, %w: !w) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> <4 x 4, q8>
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, <4 x 4, q8> -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: they are quantised with different importances
// CHECK-LABEL: @importances(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @importances(%x: !x, %w: !w) -> !x {
  %ap = attn.pack %w : !w -> !p
  %i = attn.importance %w : !w -> <4>
  %bp = attn.pack %w importance(%i : !attn.weight<4>) : !w -> !p
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: their alphas differ
// CHECK-LABEL: @alphas(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @alphas(%x: !x, %w: !w) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %a = attn.linear %x, %ap {alpha = 2.0 : f32} : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: their norms differ
// CHECK-LABEL: @norms(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @norms(%x: !x, %w: !w, %g: !attn.weight<4>) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %a = attn.linear %x, %ap norm(%g : !attn.weight<4>) {norm_epsilon = 0.5 : f32} : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: only one has a bias
// CHECK-LABEL: @one_bias(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @one_bias(%x: !x, %w: !w, %c: !attn.weight<4>) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp bias(%c : !attn.weight<4>) : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: one has a fused SwiGLU or residual
// CHECK-LABEL: @residual(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @residual(%x: !x, %w: !w) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp residual(%x : !x) : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: a matrix is shared
// CHECK-LABEL: @tied_to_the_embedding(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @tied_to_the_embedding(%x: !x, %w: !w, %seq: !attn.sequence) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %e = attn.embed %bp, %seq : !p -> !x
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, !p -> !x
  %y = attn.mul %a, %b : !x, !x -> !x
  return %y : !x
}

// REMARK: [Missed] {{.*}}: return cannot read a slice
// CHECK-LABEL: @result_must_be_contiguous(
// CHECK-NOT: attn.concat_rows
// CHECK-COUNT-2: attn.linear
func.func @result_must_be_contiguous(%x: !x, %w: !w) -> !x {
  %ap = attn.pack %w : !w -> !p
  %bp = attn.pack %w : !w -> !p
  %a = attn.linear %x, %ap : !x, !p -> !x
  %b = attn.linear %x, %bp : !x, !p -> !x
  %c = attn.silu %a : !x -> !x
  return %b : !x
}
