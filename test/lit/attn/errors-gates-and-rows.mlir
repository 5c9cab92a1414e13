// RUN: attn-opt --split-input-file --verify-diagnostics %s

func.func @gate_C1(%g: !attn.tensor<T x 2>, %u: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C1: expected the gate to be T x 4}}
  %y = attn.gate %g, %u : <T x 2>, <T x 4> -> <T x 4>
  return
}

// -----

func.func @gate_C2(%g: !attn.tensor<T x 1>, %u: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: expected the residual to be T x 4}}
  %y = attn.gate %g, %u residual(%g : !attn.tensor<T x 1>) : <T x 1>, <T x 4> -> <T x 4>
  return
}

// -----

func.func @linear_C6(%x: !attn.tensor<T x 4>, %w: !attn.weight<4 x 4, f32>) {
  // expected-error @+1 {{C6: expected swiglu}}
  %y = attn.linear %x, %w {gate_limit = 7.0 : f32} : <T x 4>, <4 x 4, f32> -> <T x 4>
  return
}

// -----

func.func @rms_norm_C3(%x: !attn.tensor<T x 4>, %r: !attn.tensor<R x 4>, %g: !attn.weight<4>) {
  // expected-error @+1 {{C3: expected the residual to be T x 4}}
  %y = attn.rms_norm %x, %g residual(%r : !attn.tensor<R x 4>) {epsilon = 0.0 : f32}
      : <T x 4>, <4> -> <T x 4>
  return
}

// -----

func.func @scale_by_C1(%x: !attn.tensor<T x 4>, %w: !attn.weight<4>) {
  // expected-error @+1 {{C1: expected the factor to be 1}}
  %y = attn.scale_by %x, %w : <T x 4>, <4> -> <T x 4>
  return
}

// -----

func.func @scale_by_C2(%x: !attn.tensor<T x 4>, %w: !attn.weight<1>) {
  // expected-error @+1 {{C2: expected the result to be T x 4}}
  %y = attn.scale_by %x, %w : <T x 4>, <1> -> <T x 5>
  return
}

// -----

func.func @scale_by_position_C1(%x: !attn.tensor<R x 4>, %s: !attn.sequence) {
  // expected-error @+1 {{C1: expected the input to be T x 4}}
  %y = attn.scale_by_position %x, %s {beta = 0.1 : f32, period = 8, offset = 0}
      : <R x 4> -> <R x 4>
  return
}

// -----

func.func @weight_C3() {
  // expected-error @+1 {{C3: expected one of plus_one and ones}}
  %w = attn.weight "w" {plus_one} : <4 x 4>
  return
}

// -----

func.func @take_rows_C1(%w: !attn.weight<8 x 4>) {
  // expected-error @+1 {{C1: expected positive counts and strides, that stay within 8 rows}}
  %r = attn.take_rows %w from 3 counts [2, 2] strides [4, 1] : <8 x 4> -> <4 x 4>
  return
}

// -----

func.func @take_rows_C1_strides(%w: !attn.weight<8 x 4>) {
  // expected-error @+1 {{C1: expected no stack, 1 to 4 counts, and a stride for each}}
  %r = attn.take_rows %w from 0 counts [2, 2] strides [4] : <8 x 4> -> <4 x 4>
  return
}

// -----

func.func @take_rows_C2(%w: !attn.weight<8 x 4>) {
  // expected-error @+1 {{C2: expected the result to be 4 x 4}}
  %r = attn.take_rows %w from 2 counts [2, 2] strides [4, 1] : <8 x 4> -> <2 x 4>
  return
}

// -----

func.func @rope_table_C4(%s: !attn.sequence) {
  // expected-error @+1 {{C4: expected 2 long_factors}}
  %t = attn.rope_table %s longrope {theta = 1.0e4, factor = 2.0, original_context = 8,
      short_factors = array<f32: 1.0, 1.0>, long_factors = array<f32: 1.0>} : <T x 4>
  return
}

// -----

func.func @route_C2(%l: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: expected chosen to be T x 2}}
  %r = attn.route %l chosen(%l : !attn.tensor<T x 4>) {routing = #attn.routing<score = softmax,
      groups = 1, kept_groups = 1, group_top = 1, normalise = false>} : <T x 4> -> <T x 2 x 2>
  return
}

// -----

func.func @experts_C4(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 1>,
    %g: !attn.weight<3 x 32 x 4, f32>, %d: !attn.weight<3 x 4 x 5, f32>, %b: !attn.weight<4>) {
  // expected-error @+1 {{C4: expected down_bias to be 3 x 4 x 1}}
  %y = attn.experts %x, %r, %g, %d down_bias(%b : !attn.weight<4>)
      : <T x 4>, <T x 2 x 1>, <3 x 32 x 4, f32>, <3 x 4 x 5, f32> -> <T x 4>
  return
}
