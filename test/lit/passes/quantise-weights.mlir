// RUN: attn-opt %s --split-input-file --attn-quantise-weights=bits=4 | FileCheck %s
// RUN: attn-opt %s --split-input-file --attn-quantise-weights=bits=3 | FileCheck %s --check-prefix=Q3
// RUN: attn-opt %s --split-input-file --attn-quantise-weights=bits=6 | FileCheck %s --check-prefix=Q6

// Q3-LABEL: func @untied
// Q3: attn.embed {{.*}} q5>
// Q3: attn.linear {{.*}} q4n>
// Q3-LABEL: func @depth
// Q3: attn.linear {{.*}} q3>

// No matrix goes from 6 bits to 8.
// Q6-LABEL: func @untied
// Q6-NOT: q8
// Q6: attn.linear {{.*}} q6>
// Q6-NOT: q8
// Q6-LABEL: func @no_gate

// An untied table is only looked up. The head is known by its role, whatever its name.
// CHECK-LABEL: func @untied
func.func @untied(%seq: !attn.sequence) -> !attn.tensor<T x 20> {
  // CHECK: %[[TABLE:.*]] = attn.weight "a"
  // CHECK-NEXT: attn.pack %[[TABLE]] : <20 x 8> -> <20 x 8, q6>
  %a = attn.weight "a" : <20 x 8>
  %table = attn.pack %a : <20 x 8> -> <20 x 8, f32>
  %x = attn.embed %table, %seq : <20 x 8, f32> -> <T x 8>
  // CHECK: %[[HEAD:.*]] = attn.weight "b"
  // CHECK-NEXT: %[[I:.*]] = attn.importance %[[HEAD]] {logits}
  // CHECK-NEXT: attn.pack %[[HEAD]] importance(%[[I]] : !attn.weight<8>) : <20 x 8> -> <20 x 8, q5>
  %b = attn.weight "b" {role = #attn.role<head>} : <20 x 8>
  %head = attn.pack %b : <20 x 8> -> <20 x 8, f32>
  %y = attn.linear %x, %head : <T x 8>, <20 x 8, f32> -> <T x 20>
  %bias = attn.weight "c" : <20>
  %z = attn.bias_add %y, %bias : <T x 20>, <20> -> <T x 20>
  return %z : !attn.tensor<T x 20>
}

// -----

// Of three feed-forward networks, the first's gate and up and the second's down stay at 4 bits.
// CHECK-LABEL: func @depth
// CHECK: attn.linear {{.*}} <32 x 8, q4n>
// CHECK: attn.linear {{.*}} <8 x 16, q5>
// CHECK: attn.linear {{.*}} <32 x 8, q5>
// CHECK: attn.linear {{.*}} <8 x 16, q4n>
// CHECK: attn.linear {{.*}} <32 x 8, q5>
// CHECK: attn.linear {{.*}} <8 x 16, q5>
func.func @depth(%x0: !attn.tensor<T x 8>) -> !attn.tensor<T x 8> {
  %gate0 = attn.weight "gate" {layer = 0, role = #attn.role<gate>} : <16 x 8>
  %up0 = attn.weight "up" {layer = 0, role = #attn.role<up>} : <16 x 8>
  %both0 = attn.interleave_rows %gate0, %up0 : <16 x 8> -> <32 x 8>
  %in0 = attn.pack %both0 : <32 x 8> -> <32 x 8, f16>
  %h0 = attn.linear %x0, %in0 {swiglu} : <T x 8>, <32 x 8, f16> -> <T x 16>
  %down0 = attn.weight "down" {layer = 0, role = #attn.role<down>} : <8 x 16>
  %out0 = attn.pack %down0 : <8 x 16> -> <8 x 16, f16>
  %x1 = attn.linear %h0, %out0 : <T x 16>, <8 x 16, f16> -> <T x 8>
  %gate1 = attn.weight "gate" {layer = 1, role = #attn.role<gate>} : <16 x 8>
  %up1 = attn.weight "up" {layer = 1, role = #attn.role<up>} : <16 x 8>
  %both1 = attn.interleave_rows %gate1, %up1 : <16 x 8> -> <32 x 8>
  %in1 = attn.pack %both1 : <32 x 8> -> <32 x 8, f16>
  %h1 = attn.linear %x1, %in1 {swiglu} : <T x 8>, <32 x 8, f16> -> <T x 16>
  %down1 = attn.weight "down" {layer = 1, role = #attn.role<down>} : <8 x 16>
  %out1 = attn.pack %down1 : <8 x 16> -> <8 x 16, f16>
  %x2 = attn.linear %h1, %out1 : <T x 16>, <8 x 16, f16> -> <T x 8>
  %gate2 = attn.weight "gate" {layer = 2, role = #attn.role<gate>} : <16 x 8>
  %up2 = attn.weight "up" {layer = 2, role = #attn.role<up>} : <16 x 8>
  %both2 = attn.interleave_rows %gate2, %up2 : <16 x 8> -> <32 x 8>
  %in2 = attn.pack %both2 : <32 x 8> -> <32 x 8, f16>
  %h2 = attn.linear %x2, %in2 {swiglu} : <T x 8>, <32 x 8, f16> -> <T x 16>
  %down2 = attn.weight "down" {layer = 2, role = #attn.role<down>} : <8 x 16>
  %out2 = attn.pack %down2 : <8 x 16> -> <8 x 16, f16>
  %x3 = attn.linear %h2, %out2 : <T x 16>, <8 x 16, f16> -> <T x 8>
  %y = attn.add %x0, %x3 : <T x 8>, <T x 8> -> <T x 8>
  return %y : !attn.tensor<T x 8>
}

// -----

// Names do not make roles.
// CHECK-LABEL: func @no_gate
// CHECK-NOT: importance
// CHECK-NOT: q5
// CHECK: return
func.func @no_gate(%x: !attn.tensor<T x 8>) -> !attn.tensor<T x 8> {
  %up_w = attn.weight "model.layers.0.mlp.up_proj.weight" : <8 x 8>
  %up_p = attn.pack %up_w : <8 x 8> -> <8 x 8, f16>
  %up = attn.linear %x, %up_p : <T x 8>, <8 x 8, f16> -> <T x 8>
  %h = attn.mul %up, %up : <T x 8>, <T x 8> -> <T x 8>
  %down_w = attn.weight "lm_head.weight" : <8 x 8>
  %down_p = attn.pack %down_w : <8 x 8> -> <8 x 8, f16>
  %down = attn.linear %h, %down_p : <T x 8>, <8 x 8, f16> -> <T x 8>
  %y = attn.add %x, %down : <T x 8>, <T x 8> -> <T x 8>
  return %y : !attn.tensor<T x 8>
}

// -----

// A shared matrix meets two inputs, so neither's importance fits. It gets the wider type.
// CHECK-LABEL: func @shared
// CHECK-NOT: importance
// CHECK: attn.pack %{{[^ ]*}} : <8 x 8> -> <8 x 8, q5>
func.func @shared(%x: !attn.tensor<T x 8>) -> !attn.tensor<T x 8> {
  %w = attn.weight "w" {role = #attn.role<head>} : <8 x 8>
  %p = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %h = attn.linear %x, %p : <T x 8>, <8 x 8, f16> -> <T x 8>
  %y = attn.linear %h, %p : <T x 8>, <8 x 8, f16> -> <T x 8>
  return %y : !attn.tensor<T x 8>
}

// -----

// A norm of each head has no gain for each channel of the flattened result.
// CHECK-LABEL: func @regrouped
// CHECK: attn.importance %{{[^ ]*}} {logits}
func.func @regrouped(%x: !attn.tensor<T x 2 x 4>) -> !attn.tensor<T x 8> {
  %gain = attn.weight "gain" : <4>
  %n = attn.rms_norm %x, %gain {epsilon = 1.0e-5 : f32} : <T x 2 x 4>, <4> -> <T x 2 x 4>
  %flat = attn.reshape %n : <T x 2 x 4> -> <T x 8>
  %w = attn.weight "w" {role = #attn.role<head>} : <8 x 8>
  %p = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %y = attn.linear %flat, %p : <T x 8>, <8 x 8, f16> -> <T x 8>
  return %y : !attn.tensor<T x 8>
}

// -----

// An importance that the IR already has is kept.
// CHECK-LABEL: func @given
// CHECK: %[[OTHER:.*]] = attn.weight "other"
// CHECK-NEXT: %[[I:.*]] = attn.importance %[[OTHER]] : <3 x 8> -> <8>
// CHECK-NEXT: attn.pack %{{.*}} importance(%[[I]] : !attn.weight<8>) : <8 x 8> -> <8 x 8, q5>
func.func @given(%x: !attn.tensor<T x 8>) -> !attn.tensor<T x 8> {
  %w = attn.weight "w" {role = #attn.role<head>} : <8 x 8>
  %other = attn.weight "other" : <3 x 8>
  %i = attn.importance %other : <3 x 8> -> <8>
  %p = attn.pack %w importance(%i : !attn.weight<8>) : <8 x 8> -> <8 x 8, q8>
  %y = attn.linear %x, %p : <T x 8>, <8 x 8, q8> -> <T x 8>
  return %y : !attn.tensor<T x 8>
}
