// RUN: attn-opt --split-input-file --verify-diagnostics %s

func.func @transpose_C1(%x: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C1: expected a permutation of 2 dimensions}}
  %y = attn.transpose %x [0, 0] : <T x 4> -> <T x 4>
  return
}

// -----

func.func @transpose_C2(%x: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: expected the result to be '!attn.tensor<4 x T, strides [1, 4]>'}}
  %y = attn.transpose %x [1, 0] : <T x 4> -> <4 x T>
  return
}

// -----

func.func @reshape_C1(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: expected the result to have 8 * T elements}}
  %y = attn.reshape %x : <T x 8> -> <T x 3 x 2>
  return
}

// -----

func.func @reshape_C2_apart(%x: !attn.tensor<T x 2 x 4, strides [4, 4 * T, 1]>) {
  // expected-error @+1 {{C2: no strides view}}
  %y = attn.reshape %x : <T x 2 x 4, strides [4, 4 * T, 1]> -> <T x 8>
  return
}

// -----

func.func @reshape_C2_moves_T(%x: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: no strides view}}
  %y = attn.reshape %x : <T x 4> -> <4 x T>
  return
}

// -----

func.func @reshape_C3(%x: !attn.tensor<T x 8, strides [16, 1]>) {
  // expected-error @+1 {{C3: expected the result to be '!attn.tensor<T x 2 x 4, strides [16, 4, 1]>'}}
  %y = attn.reshape %x : <T x 8, strides [16, 1]> -> <T x 2 x 4>
  return
}

// -----

func.func @slice_C1(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: cannot take 4 columns from 5 out of 8}}
  %y = attn.slice %x from 5 : <T x 8> -> <T x 4, strides [8, 1]>
  return
}

// -----

func.func @slice_C2(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C2: expected the result to be '!attn.tensor<T x 4, strides [8, 1]>'}}
  %y = attn.slice %x from 4 : <T x 8> -> <T x 4>
  return
}

// -----

func.func @contiguous_C1(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: expected the result to be T x 8}}
  %y = attn.contiguous %x : <T x 8> -> <T x 4>
  return
}

// -----

func.func @contiguous_to_view(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{must be a contiguous tensor}}
  %y = attn.contiguous %x : <T x 8> -> <T x 8, strides [9, 1]>
  return
}

// -----

func.func @repeat_heads_C1_rank(%x: !attn.tensor<2 x 8>) {
  // expected-error @+1 {{C1: expected the input to have rank 3}}
  %y = attn.repeat_heads %x : <2 x 8> -> <4 x 8>
  return
}

// -----

func.func @repeat_heads_C1(%x: !attn.tensor<2 x S x 8>) {
  // expected-error @+1 {{C1: expected the result to be 4 x S x 8}}
  %y = attn.repeat_heads %x : <2 x S x 8> -> <4 x T x 8>
  return
}

// -----

func.func @repeat_heads_C2(%x: !attn.tensor<2 x S x 8>) {
  // expected-error @+1 {{C2: 5 heads are not a multiple of 2}}
  %y = attn.repeat_heads %x : <2 x S x 8> -> <5 x S x 8>
  return
}

// -----

func.func @select_rows_C1(%x: !attn.tensor<R x 8>, %seq: !attn.sequence) {
  // expected-error @+1 {{C1: expected the input to be T x 8}}
  %y = attn.select_rows %x, %seq : <R x 8> -> <R x 8>
  return
}

// -----

func.func @select_rows_C2(%x: !attn.tensor<T x 8>, %seq: !attn.sequence) {
  // expected-error @+1 {{C2: expected the result to be R x 8}}
  %y = attn.select_rows %x, %seq : <T x 8> -> <T x 8>
  return
}

// -----

func.func @embed_C1(%w: !attn.weight<9 x 4, f16>, %seq: !attn.sequence) {
  // expected-error @+1 {{C1: expected the result to be T x 4}}
  %y = attn.embed %w, %seq : <9 x 4, f16> -> <T x 9>
  return
}

// -----

func.func @rms_norm_C1(%x: !attn.tensor<4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{C1: expected the input to have rank 2 or 3}}
  %y = attn.rms_norm %x, %w {epsilon = 0.5 : f32} : <4>, <4> -> <4>
  return
}

// -----

func.func @rms_norm_C2(%x: !attn.tensor<T x 4>, %w: !attn.weight<5>) {
  // expected-error @+1 {{C2: expected the gain to be 4, not 5}}
  %y = attn.rms_norm %x, %w {epsilon = 0.5 : f32} : <T x 4>, <5> -> <T x 4>
  return
}

// -----

func.func @rms_norm_C3(%x: !attn.tensor<T x 4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{C3: expected the result to be T x 4}}
  %y = attn.rms_norm %x, %w {epsilon = 0.5 : f32} : <T x 4>, <4> -> <R x 4>
  return
}

// -----

func.func @rms_norm_epsilon(%x: !attn.tensor<T x 4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{is not negative}}
  %y = attn.rms_norm %x, %w {epsilon = -0.5 : f32} : <T x 4>, <4> -> <T x 4>
  return
}

// -----

func.func @linear_unpacked(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4>) {
  // expected-error @+1 {{must be a matrix from attn.pack}}
  %y = attn.linear %x, %w : <T x 4>, <8 x 4> -> <T x 8>
  return
}

// -----

func.func @linear_columns_apart(%x: !attn.tensor<T x 4, strides [1, T]>, %w: !attn.weight<8 x 4, f16>) {
  // expected-error @+1 {{must be a tensor whose last stride is 1}}
  %y = attn.linear %x, %w : <T x 4, strides [1, T]>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @linear_C1(%x: !attn.tensor<T x 5>, %w: !attn.weight<8 x 4, f16>) {
  // expected-error @+1 {{C1: expected the input to be T x 4}}
  %y = attn.linear %x, %w : <T x 5>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @linear_C2(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>) {
  // expected-error @+1 {{C2: expected the result to be T x 8}}
  %y = attn.linear %x, %w : <T x 4>, <8 x 4, f16> -> <T x 4>
  return
}

// -----

func.func @linear_C2_swiglu(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>) {
  // expected-error @+1 {{C2: with swiglu, a matrix of 8 rows does not give 4 columns}}
  %y = attn.linear %x, %w {swiglu} : <T x 4>, <8 x 4, f16> -> <T x 4>
  return
}

// -----

func.func @linear_C3_epsilon(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>, %g: !attn.weight<4>) {
  // expected-error @+1 {{C3: expected both norm and norm_epsilon}}
  %y = attn.linear %x, %w norm(%g : !attn.weight<4>) : <T x 4>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @linear_C3(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>, %g: !attn.weight<8>) {
  // expected-error @+1 {{C3: expected the norm's gain to be 4}}
  %y = attn.linear %x, %w norm(%g : !attn.weight<8>) {norm_epsilon = 0.5 : f32} : <T x 4>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @linear_C4(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>, %b: !attn.weight<4>) {
  // expected-error @+1 {{C4: expected the bias to be 8}}
  %y = attn.linear %x, %w bias(%b : !attn.weight<4>) : <T x 4>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @linear_C5(%x: !attn.tensor<T x 4>, %w: !attn.weight<8 x 4, f16>) {
  // expected-error @+1 {{C5: expected the residual to be T x 8}}
  %y = attn.linear %x, %w residual(%x : !attn.tensor<T x 4>) : <T x 4>, <8 x 4, f16> -> <T x 8>
  return
}

// -----

func.func @bias_add_C1_rank(%x: !attn.tensor<4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{C1: expected the input to have rank 2}}
  %y = attn.bias_add %x, %w : <4>, <4> -> <4>
  return
}

// -----

func.func @bias_add_C1(%x: !attn.tensor<T x 4>, %w: !attn.weight<5>) {
  // expected-error @+1 {{C1: expected the bias to be 4}}
  %y = attn.bias_add %x, %w : <T x 4>, <5> -> <T x 4>
  return
}

// -----

func.func @bias_add_C2(%x: !attn.tensor<T x 4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{C2: expected the result to be T x 4}}
  %y = attn.bias_add %x, %w : <T x 4>, <4> -> <T x 5>
  return
}

// -----

func.func @gemm_C1_rank(%a: !attn.tensor<T x 4>, %b: !attn.tensor<1 x 4 x S>) {
  // expected-error @+1 {{C1: expected a to have rank 3}}
  %y = attn.gemm %a, %b : <T x 4>, <1 x 4 x S> -> <T x S>
  return
}

// -----

func.func @gemm_C1(%a: !attn.tensor<2 x T x 4>, %b: !attn.tensor<2 x 4 x S>) {
  // expected-error @+1 {{C1: expected b to be 2 x 4 x 4}}
  %y = attn.gemm %a, %b {transpose_b} : <2 x T x 4>, <2 x 4 x S> -> <2 x T x S>
  return
}

// -----

func.func @gemm_C2(%a: !attn.tensor<3 x T x 4>, %b: !attn.tensor<2 x 4 x S>) {
  // expected-error @+1 {{C2: a's batch of 3 is not a constant multiple of b's 2}}
  %y = attn.gemm %a, %b : <3 x T x 4>, <2 x 4 x S> -> <3 x T x S>
  return
}

// -----

func.func @gemm_C3(%a: !attn.tensor<2 x T x 4, strides [1, 8, 2]>, %b: !attn.tensor<2 x 4 x S>) {
  // expected-error @+1 {{C3: one of the last two strides}}
  %y = attn.gemm %a, %b : <2 x T x 4, strides [1, 8, 2]>, <2 x 4 x S> -> <2 x T x S>
  return
}

// -----

func.func @gemm_C4(%a: !attn.tensor<2 x T x 4>, %b: !attn.tensor<2 x 4 x S>) {
  // expected-error @+1 {{C4: expected the result to be 2 x T x S}}
  %y = attn.gemm %a, %b : <2 x T x 4>, <2 x 4 x S> -> <2 x S x T>
  return
}

// -----

func.func @scale_C1(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: expected the result to be T x 8}}
  %y = attn.scale %x, 2.0 : <T x 8> -> <T x 4>
  return
}

// -----

func.func @scale_infinite(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{finite 32-bit float}}
  %y = attn.scale %x, 0x7F800000 : <T x 8> -> <T x 8>
  return
}

// -----

func.func @silu_C1(%x: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: expected the result to be T x 8}}
  %y = attn.silu %x : <T x 8> -> <T x 4>
  return
}

// -----

func.func @softmax_C1(%x: !attn.tensor<T x S>) {
  // expected-error @+1 {{C1: expected the input to have rank 3}}
  %y = attn.softmax %x : <T x S> -> <T x S>
  return
}

// -----

func.func @softmax_C2(%x: !attn.tensor<2 x T x S>) {
  // expected-error @+1 {{C2: expected the result to be 2 x T x S}}
  %y = attn.softmax %x : <2 x T x S> -> <2 x T x T>
  return
}

// -----

func.func @add_C1(%a: !attn.tensor<T x 4>, %b: !attn.tensor<R x 4>) {
  // expected-error @+1 {{C1: expected the second operand to be T x 4}}
  %y = attn.add %a, %b : <T x 4>, <R x 4> -> <T x 4>
  return
}

// -----

func.func @mul_C1(%a: !attn.tensor<T x 4>, %b: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C1: expected the result to be T x 4}}
  %y = attn.mul %a, %b : <T x 4>, <T x 4> -> <T x 5>
  return
}

// -----

func.func @gemm_c5(%a: !attn.tensor<1 x 4 x R>, %b: !attn.tensor<1 x R x 4>) {
  // expected-error @below {{C5: expected no sum over R}}
  %0 = attn.gemm %a, %b : <1 x 4 x R>, <1 x R x 4> -> <1 x 4 x 4>
  return
}
