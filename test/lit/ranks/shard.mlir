// RUN: attn-opt --attn-shard='ranks=2 rank=0' %s | FileCheck %s --check-prefixes=CHECK,FIRST
// RUN: attn-opt --attn-shard='ranks=2 rank=1' %s | FileCheck %s --check-prefixes=CHECK,SECOND
// RUN: attn-opt --attn-shard='ranks=4 rank=3' %s | FileCheck %s --check-prefix=FOURTH
// RUN: not attn-opt --attn-shard='ranks=2 rank=2' %s 2>&1 | FileCheck %s --check-prefix=ERROR

// One layer, with four heads on two KV heads, and five experts. Neither 5 nor 80 tokens divide.
// ERROR: a rank from 0 to ranks - 1

attn.model @step {context_length = 64, model_type = "mixtral", opt_level = 2}
// CHECK: attn.cache_layer @layer f16 {heads = 1
// FOURTH: attn.cache_layer @layer f16 {heads = 1
attn.cache_layer @layer f16 {heads = 2, key_dim = 16, value_dim = 16}

!x = !attn.tensor<T x 64>
!kv = !attn.tensor<T x 2 x 16, strides [128, 16, 1]>

func.func @step(%sequence: !attn.sequence) -> !attn.tensor<R x 80> {
  // FIRST: attn.part {{.*}} along 0 [0, 48]
  // SECOND: attn.part {{.*}} along 0 [48, 80]
  // CHECK: %[[OWN:.*]] = attn.embed {{.*}}all_tokens = 80
  // CHECK-NEXT: %[[X:.*]] = attn.all_reduce %[[OWN]]
  %table = attn.weight "table" {role = #attn.role<embedding>} : <80 x 64>
  %tokens = attn.pack %table : <80 x 64> -> <80 x 64, f32>
  %x = attn.embed %tokens, %sequence : <80 x 64, f32> -> !x

  // With fewer KV heads than ranks, two ranks have the same one.
  // FIRST: attn.part {{.*}} along 0 [0, 32, 64, 80, 96, 112]
  // SECOND: attn.part {{.*}} along 0 [32, 64, 80, 96, 112, 128]
  // FOURTH: attn.part {{.*}} along 0 [48, 64, 80, 96, 112, 128]
  // CHECK: attn.attention {{.*}} -> <T x 2 x 16>
  %qkvw = attn.weight "qkv" {layer = 0, role = #attn.role<query>} : <128 x 64>
  %qkvp = attn.pack %qkvw : <128 x 64> -> <128 x 64, f32>
  %qkv = attn.linear %x, %qkvp : !x, <128 x 64, f32> -> <T x 128>
  %qs = attn.slice %qkv from 0 : <T x 128> -> <T x 64, strides [128, 1]>
  %q = attn.reshape %qs : <T x 64, strides [128, 1]> -> <T x 4 x 16, strides [128, 16, 1]>
  %ks = attn.slice %qkv from 64 : <T x 128> -> <T x 32, strides [128, 1]>
  %k = attn.reshape %ks : <T x 32, strides [128, 1]> -> !kv
  %vs = attn.slice %qkv from 96 : <T x 128> -> <T x 32, strides [128, 1]>
  %v = attn.reshape %vs : <T x 32, strides [128, 1]> -> !kv
  %cache = attn.cache_append @layer, %sequence, %k, %v : !kv, !kv
  %heads = attn.attention %q, %cache {scale = 0.25 : f32} : <T x 4 x 16, strides [128, 16, 1]> -> <T x 4 x 16>
  %mixed = attn.reshape %heads : <T x 4 x 16> -> !x

  // Only rank 0 adds the residual.
  // FIRST: %[[O:.*]] = attn.part {{.*}} along 1 [0, 32]
  // FIRST-NEXT: %[[PARTIAL:.*]] = attn.linear %{{.*}}, %[[O]] residual(%[[X]]
  // SECOND: %[[O:.*]] = attn.part {{.*}} along 1 [32, 64]
  // SECOND-NEXT: %[[PARTIAL:.*]] = attn.linear %{{.*}}, %[[O]] :
  // CHECK-NEXT: %[[H:.*]] = attn.all_reduce %[[PARTIAL]]
  %ow = attn.weight "o" {layer = 0, role = #attn.role<output>} : <64 x 64>
  %op = attn.pack %ow : <64 x 64> -> <64 x 64, f32>
  %h = attn.linear %mixed, %op residual(%x : !x) : !x, <64 x 64, f32> -> !x

  // The router is repeated.
  // CHECK-NOT: attn.part
  // CHECK: attn.route
  %rw = attn.weight "router" {layer = 0, role = #attn.role<router>} : <5 x 64>
  %rp = attn.pack %rw : <5 x 64> -> <5 x 64, f32>
  %scores = attn.linear %h, %rp : !x, <5 x 64, f32> -> <T x 5>
  %routes = attn.route %scores {routing = #attn.routing<score = softmax, groups = 1, kept_groups = 1, group_top = 1, normalise = true>} : <T x 5> -> <T x 2 x 2>

  // FIRST-COUNT-2: attn.part {{.*}} along 0 [0, 3]
  // SECOND-COUNT-2: attn.part {{.*}} along 0 [3, 5]
  // CHECK-NEXT: attn.experts %[[H]], {{.*}}all_experts = 5
  // CHECK: attn.all_reduce
  %guw = attn.weight "experts.*.gate_up" {layer = 0, role = #attn.role<gate>} : <5 x 32 x 64>
  %gup = attn.pack %guw : <5 x 32 x 64> -> <5 x 32 x 64, f32>
  %dw = attn.weight "experts.*.down" {layer = 0, role = #attn.role<down>} : <5 x 64 x 16>
  %dp = attn.pack %dw : <5 x 64 x 16> -> <5 x 64 x 16, f32>
  %y = attn.experts %h, %routes, %gup, %dp residual(%h : !x) : !x, <T x 2 x 2>, <5 x 32 x 64, f32>, <5 x 64 x 16, f32> -> !x

  // The head shares the embedding's part.
  // CHECK-NOT: attn.part
  // FIRST: %[[LOGITS:.*]] = attn.linear {{.*}} -> <R x 48>
  // SECOND: %[[LOGITS:.*]] = attn.linear {{.*}} -> <R x 32>
  // CHECK-NEXT: attn.gather %[[LOGITS]] {{.*}} -> <R x 80>
  %rows = attn.select_rows %y, %sequence : !x -> <R x 64>
  %logits = attn.linear %rows, %tokens : <R x 64>, <80 x 64, f32> -> <R x 80>
  return %logits : !attn.tensor<R x 80>
}
