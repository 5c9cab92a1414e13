// Every level finds the same weights for each projection's importance.
// DEFINE: %{layer} = attn-opt %S/Inputs/llama-layer.mlir
// RUN: %{layer} --attn-O0 --attn-quantise-weights=bits=4 | FileCheck %s --check-prefixes=CHECK,PLAIN
// RUN: %{layer} --attn-O1 --attn-quantise-weights=bits=4 | FileCheck %s --check-prefixes=CHECK,PLAIN
// RUN: %{layer} --attn-O2 --attn-quantise-weights=bits=4 | FileCheck %s --check-prefixes=CHECK,FUSED
// RUN: %{layer} --attn-O2 --attn-quantise-weights=bits=8 | FileCheck %s --check-prefix=Q8 --implicit-check-not=attn.pack
// RUN: not %{layer} --attn-quantise-weights=bits=7 2>&1 | FileCheck %s --check-prefix=BITS

// Optimising a quantised graph keeps the importances, and still merges.
// RUN: %{layer} --attn-quantise-weights=bits=8 --attn-O2 | FileCheck %s --check-prefix=Q8 --implicit-check-not=attn.pack

// The tied table is the head.
// CHECK-DAG: %[[TABLE:.*]] = attn.weight "model.embed_tokens.weight"
// CHECK-DAG: %[[FINAL:.*]] = attn.weight "model.norm.weight"
// CHECK: %[[I:.*]] = attn.importance %[[TABLE]] from(%[[FINAL]] : {{.*}}) {logits}
// CHECK: attn.pack %[[TABLE]] importance(%[[I]] : !attn.weight<32>) {{.*}} q5>

// Q, K and V all go by V's columns.
// CHECK-DAG: %[[GAIN:.*]] = attn.weight "{{.*}}input_layernorm.weight"
// CHECK-DAG: %[[V:.*]] = attn.weight "{{.*}}v_proj.weight"
// CHECK: %[[I:.*]] = attn.importance %[[V]] from(%[[GAIN]] : {{.*}}) :
// FUSED: attn.pack {{.*}} importance(%[[I]] : !attn.weight<32>) {{.*}} <64 x 32, q4n>
// PLAIN: attn.pack {{.*}} importance(%[[I]] : !attn.weight<32>) {{.*}} <32 x 32, q4n>
// PLAIN-COUNT-2: attn.pack {{.*}} importance(%[[I]] : !attn.weight<32>) {{.*}} <16 x 32, q4n>

// Attention's output has no large channels to find.
// CHECK: %[[O:.*]] = attn.weight "{{.*}}o_proj.weight"
// CHECK-NEXT: attn.pack %[[O]] : <32 x 32> -> <32 x 32, q4n>

// CHECK-DAG: %[[GAIN:.*]] = attn.weight "{{.*}}post_attention_layernorm.weight"
// CHECK-DAG: %[[GATE:.*]] = attn.weight "{{.*}}gate_proj.weight"
// CHECK-DAG: %[[UP:.*]] = attn.weight "{{.*}}up_proj.weight"
// CHECK: %[[I:.*]] = attn.importance %[[UP]] from(%[[GAIN]] : {{.*}}) :
// FUSED: attn.pack {{.*}} importance(%[[I]] : !attn.weight<32>) {{.*}} <96 x 32, q5>
// PLAIN-COUNT-2: attn.pack {{.*}} importance(%[[I]] : !attn.weight<32>) {{.*}} <40 x 32, q5>

// CHECK: %[[DOWN:.*]] = attn.weight "{{.*}}down_proj.weight"
// CHECK: %[[I:.*]] = attn.importance %[[DOWN]] from(%[[GATE]], %[[UP]] : {{.*}}) :
// CHECK: attn.pack %[[DOWN]] importance(%[[I]] : !attn.weight<40>) {{.*}} q5>

// Q8: attn.pack {{.*}} importance({{.*}} <100 x 32, q8>
// Q8: attn.pack {{.*}} importance({{.*}} <64 x 32, q8>
// Q8: attn.pack {{.*}} <32 x 32, q8>
// Q8: attn.pack {{.*}} importance({{.*}} <96 x 32, q8>
// Q8: attn.pack {{.*}} importance({{.*}} <32 x 40, q8>

// BITS: expected bits=3, 4, 5, 6 or 8, not 7
