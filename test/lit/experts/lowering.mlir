// RUN: attn-opt %s | attn-opt | FileCheck %s --check-prefix=ATTN
// RUN: attn-opt %s --attn-O0 --lower-to-plan | attn-opt | FileCheck %s --check-prefix=O0
// RUN: attn-opt %s --attn-O2 --lower-to-plan --assign-buffers --check-buffers | FileCheck %s --check-prefix=O2
// RUN: attn-opt %s --attn-quantise-weights=bits=4 | FileCheck %s --check-prefix=Q4

// ATTN: attn.pack %{{.*}} {fixed} : <6 x 8> -> <6 x 8, f32>
// ATTN: attn.route %{{.*}} bias(%{{.*}} : !attn.weight<6>) {routing = #attn.routing<score = sigmoid, groups = 3, kept_groups = 2, group_top = 2, normalise = true>, scale = 2.500000e+00 : f32} : <T x 6> -> <T x 2 x 3>
// ATTN: attn.interleave_rows %{{.*}} : <6 x 20 x 8> -> <6 x 64 x 8>
// ATTN: attn.experts %{{.*}} : <T x 8>, <T x 2 x 3>, <6 x 64 x 8, bf16>, <6 x 8 x 20, bf16> -> <T x 8>

// However many experts there are, they are one launch, and the step may still be ragged.
// O0: plan.program attributes {{.*}} ragged}
// O0: %[[N:.+]] = plan.rms_norm
// O0: %[[L:.+]] = plan.linear "layers.0.mlp.gate" %[[N]],
// O0: %[[R:.+]] = plan.route "layers.0.route" %[[L]] bias({{.*}}group_top = 2{{.*}}scale = 2.5{{.*}} -> <T x 2 x 3>
// O0: %[[Y:.+]] = plan.experts "layers.0.mlp.experts" %[[N]], %[[R]], %{{[0-9]+}}, %{{[0-9]+}} {model_layer = 0 : i64} :
// O0-NEXT: plan.add "layers.0.add" %{{.*}}, %[[Y]]

// Only the wanted rows are routed, and the experts add to the residual where it lies.
// O2: %[[X:.+]] = plan.select_rows {{.*}} in %[[SLOT:slot[_0-9]*]] :
// O2: plan.route {{.*}} <R x 6> -> <R x 2 x 3>
// O2: plan.experts {{.*}} residual(%[[X]] : !attn.tensor<R x 8>) in %[[SLOT]] {
// O2-NOT: plan.add

// Each expert has its own importance, and the router keeps its type.
// Q4: %[[GAIN:.+]] = attn.weight "model.layers.0.norm.weight"
// Q4: attn.pack %{{[0-9]+}} {fixed} : <6 x 8> -> <6 x 8, f32>
// Q4: %[[GATE:.+]] = attn.weight "model.layers.0.mlp.experts.*.gate_proj.weight"
// Q4: %[[UP:.+]] = attn.weight "model.layers.0.mlp.experts.*.up_proj.weight"
// Q4: %[[I:.+]] = attn.importance %[[UP]] from(%[[GAIN]] : {{.*}} -> <6 x 8>
// Q4: attn.pack %{{.*}} importance(%[[I]] : {{.*}} -> <6 x 64 x 8, q4n>
// Q4: %[[DOWN:.+]] = attn.weight "model.layers.0.mlp.experts.*.down_proj.weight"
// Q4: %[[J:.+]] = attn.importance %[[DOWN]] from(%[[GATE]], %[[UP]] : {{.*}} -> <6 x 20>
// Q4: attn.pack %[[DOWN]] importance(%[[J]] : {{.*}} -> <6 x 8 x 20, q4n>
attn.model @step {model_type = "mixture", context_length = 64}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  %w = attn.weight "model.embed_tokens.weight" {role = #attn.role<embedding>} : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, bf16>
  %x = attn.embed %table, %seq : <8 x 8, bf16> -> <T x 8>
  %gain = attn.weight "model.layers.0.norm.weight" {layer = 0} : <8>
  %n = attn.rms_norm %x, %gain {epsilon = 0.25 : f32} : <T x 8>, <8> -> <T x 8>

  %wr = attn.weight "model.layers.0.mlp.gate.weight" {layer = 0, role = #attn.role<router>} : <6 x 8>
  %router = attn.pack %wr {fixed} : <6 x 8> -> <6 x 8, f32>
  %logits = attn.linear %n, %router : <T x 8>, <6 x 8, f32> -> <T x 6>
  %bias = attn.weight "model.layers.0.mlp.gate.e_score_correction_bias" {layer = 0} : <6>
  %routes = attn.route %logits bias(%bias : !attn.weight<6>) {scale = 2.5 : f32, routing =
      #attn.routing<score = sigmoid, groups = 3, kept_groups = 2, group_top = 2, normalise = true>}
      : <T x 6> -> <T x 2 x 3>

  %gate = attn.weight "model.layers.0.mlp.experts.*.gate_proj.weight" {layer = 0, role = #attn.role<gate>} : <6 x 20 x 8>
  %up = attn.weight "model.layers.0.mlp.experts.*.up_proj.weight" {layer = 0, role = #attn.role<up>} : <6 x 20 x 8>
  %both = attn.interleave_rows %gate, %up : <6 x 20 x 8> -> <6 x 64 x 8>
  %gate_up = attn.pack %both : <6 x 64 x 8> -> <6 x 64 x 8, bf16>
  %wd = attn.weight "model.layers.0.mlp.experts.*.down_proj.weight" {layer = 0, role = #attn.role<down>} : <6 x 8 x 20>
  %down = attn.pack %wd : <6 x 8 x 20> -> <6 x 8 x 20, bf16>
  %y = attn.experts %n, %routes, %gate_up, %down
      : <T x 8>, <T x 2 x 3>, <6 x 64 x 8, bf16>, <6 x 8 x 20, bf16> -> <T x 8>
  %sum = attn.add %x, %y : <T x 8>, <T x 8> -> <T x 8>
  %out = attn.select_rows %sum, %seq : <T x 8> -> <R x 8>
  return %out : !attn.tensor<R x 8>
}
