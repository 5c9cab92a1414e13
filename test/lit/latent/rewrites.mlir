// RUN: attn-opt --attn-fold-scale --attn-fuse-attention --attn-fuse-rope %s | FileCheck %s

!s = !attn.tensor<2 x T x S>

attn.cache_layer @latent f16 {heads = 1, key_dim = 8, value_dim = 8, latent}
attn.cache_layer @plain f16 {heads = 1, key_dim = 8, value_dim = 8}
attn.cache_layer @index f16 {heads = 1, key_dim = 8, value_dim = 0}

// CHECK-LABEL: @scale_of_a_sum
// CHECK: attn.gemm {{.*}}alpha = 5.0
// CHECK: attn.gemm {{.*}}alpha = 1.5
// CHECK-NOT: attn.scale
func.func @scale_of_a_sum(%a: !attn.tensor<2 x T x 8>, %b: !attn.tensor<2 x 8 x S>) -> !s {
  %x = attn.gemm %a, %b : <2 x T x 8>, <2 x 8 x S> -> <2 x T x S>
  %y = attn.gemm %a, %b {alpha = 3.0 : f32} : <2 x T x 8>, <2 x 8 x S> -> <2 x T x S>
  %sum = attn.add %x, %y : <2 x T x S>, <2 x T x S> -> <2 x T x S>
  %out = attn.scale %sum, 0.5 : <2 x T x S> -> <2 x T x S>
  return %out : !s
}

// One term has no alpha to take the factor, so the other must not either.
// CHECK-LABEL: @sum_with_another_term
// CHECK-NOT: alpha
// CHECK: attn.scale
func.func @sum_with_another_term(%a: !attn.tensor<2 x T x 8>, %b: !attn.tensor<2 x 8 x S>, %y: !s) -> !s {
  %x = attn.gemm %a, %b : <2 x T x 8>, <2 x 8 x S> -> <2 x T x S>
  %sum = attn.add %x, %y : <2 x T x S>, <2 x T x S> -> <2 x T x S>
  %out = attn.scale %sum, 0.5 : <2 x T x S> -> <2 x T x S>
  return %out : !s
}

// CHECK-LABEL: @latent_write
// CHECK-NEXT: attn.cache_append @latent, %arg0, %arg1, %arg2 norm(%arg4 : {{.*}}) rope(%arg3 :
func.func @latent_write(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %c: !attn.tensor<T x 1 x 8>,
                        %a: !attn.tensor<T x 8>, %g: !attn.weight<8>) -> !attn.cache {
  %r = attn.rope %k, %a {adjacent} : <T x 1 x 8>, <T x 8> -> <T x 1 x 8>
  %n = attn.rms_norm %c, %g {epsilon = 0.5 : f32} : <T x 1 x 8>, <8> -> <T x 1 x 8>
  %kv = attn.cache_append @latent, %seq, %r, %n : <T x 1 x 8>, <T x 1 x 8>
  return %kv : !attn.cache
}

// A latent layer rotates only adjacent pairs, and normalises its values; any other, its keys.
// CHECK-LABEL: @other_pairs_and_streams
// CHECK-COUNT-3: = attn.{{rope|rms_norm}}
// CHECK-NEXT: attn.cache_append @latent, %arg0, %{{[0-9]}}, %arg1 :
// CHECK-NEXT: attn.cache_append @plain, %arg0, %arg1, %{{[0-9]}} rope({{.*}}) {adjacent} :
func.func @other_pairs_and_streams(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %a: !attn.tensor<T x 8>,
                                   %g: !attn.weight<8>) -> (!attn.cache, !attn.cache) {
  %n = attn.rms_norm %k, %g {epsilon = 0.5 : f32} : <T x 1 x 8>, <8> -> <T x 1 x 8>
  %halves = attn.rope %n, %a : <T x 1 x 8>, <T x 8> -> <T x 1 x 8>
  %pairs = attn.rope %k, %a {adjacent} : <T x 1 x 8>, <T x 8> -> <T x 1 x 8>
  %v = attn.rms_norm %k, %g {epsilon = 0.5 : f32} : <T x 1 x 8>, <8> -> <T x 1 x 8>
  %first = attn.cache_append @latent, %seq, %halves, %k : <T x 1 x 8>, <T x 1 x 8>
  %second = attn.cache_append @plain, %seq, %pairs, %v : <T x 1 x 8>, <T x 1 x 8>
  return %first, %second : !attn.cache, !attn.cache
}

// The cache write and attention can rotate a part of each head.
// CHECK-LABEL: @partial_rotation
// CHECK-NEXT: attn.cache_append @index, %arg0, %arg1 rope(%arg2 : !attn.tensor<T x 4>) : <T x 1 x 8>{{$}}
// CHECK-NEXT: attn.cache_append @plain
// CHECK-NEXT: attn.attention {{.*}} rope(%arg2 :
func.func @partial_rotation(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %a: !attn.tensor<T x 4>)
    -> (!attn.cache, !attn.tensor<T x 1 x 8>) {
  %r = attn.rope %k, %a : <T x 1 x 8>, <T x 4> -> <T x 1 x 8>
  %index = attn.cache_append @index, %seq, %r : <T x 1 x 8>
  %kv = attn.cache_append @plain, %seq, %k, %k : <T x 1 x 8>, <T x 1 x 8>
  %q = attn.rope %k, %a : <T x 1 x 8>, <T x 4> -> <T x 1 x 8>
  %o = attn.attention %q, %kv {scale = 1.0 : f32} : <T x 1 x 8> -> <T x 1 x 8>
  return %index, %o : !attn.cache, !attn.tensor<T x 1 x 8>
}

// Plain attention has no kernel that takes positions.
// CHECK-LABEL: @positions_on_a_plain_layer
// CHECK-NOT: attn.attention
// CHECK: attn.softmax
func.func @positions_on_a_plain_layer(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>,
    %q: !attn.tensor<2 x T x 8>, %at: !attn.tensor<T x 3>) -> !attn.tensor<2 x T x 8> {
  %kv = attn.cache_append @plain, %seq, %k, %k : <T x 1 x 8>, <T x 1 x 8>
  %keys = attn.cache_read %kv keys : <1 x S x 8>
  %values = attn.cache_read %kv values : <1 x S x 8>
  %s = attn.gemm %q, %keys {transpose_b} : <2 x T x 8>, <1 x S x 8> -> <2 x T x S>
  %m = attn.mask %s, %seq positions(%at : !attn.tensor<T x 3>) : <2 x T x S> -> <2 x T x S>
  %p = attn.softmax %m : <2 x T x S> -> <2 x T x S>
  %o = attn.gemm %p, %values : <2 x T x S>, <1 x S x 8> -> <2 x T x 8>
  return %o : !attn.tensor<2 x T x 8>
}
