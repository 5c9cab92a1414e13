// RUN: attn-opt %s --split-input-file --verify-diagnostics

func.func @tap_rows_C1(%w: !attn.weight<8 x 2 x 4>) {
  // expected-error @+1 {{C1: expected the input to be 8 x 1 x 4}}
  %0 = attn.tap_rows %w : <8 x 2 x 4> -> <4 x 8>
  return
}

// -----

func.func @causal_conv_C1(%s: !attn.sequence, %x: !attn.tensor<T x 8>, %w: !attn.weight<8>) {
  // expected-error @+1 {{C1: expected the filter to have rank 2}}
  %0 = attn.causal_conv %x, %w, %s : <T x 8>, <8> -> <T x 8>
  return
}

// -----

func.func @causal_conv_C2(%s: !attn.sequence, %x: !attn.tensor<R x 8>, %w: !attn.weight<4 x 8>) {
  // expected-error @+1 {{C2: expected the input to be T x 8}}
  %0 = attn.causal_conv %x, %w, %s : <R x 8>, <4 x 8> -> <R x 8>
  return
}

// -----

!q = !attn.tensor<T x 4 x 16>
!k = !attn.tensor<T x 2 x 16>
!v = !attn.tensor<T x 4 x 16>
!g = !attn.tensor<T x 4>
!w = !attn.weight<4>
func.func @delta_rule_C1(%s: !attn.sequence, %q: !q, %k: !k, %v: !v, %g: !g, %w: !w) {
  // expected-error @+1 {{C1: expected the queries to be T x 2 x 16}}
  %0 = attn.delta_rule %q, %k, %v, %g, %g, %w, %w, %s
      : !q, !k, !v, !g, !g, !w, !w -> !v
  return
}

// -----

!q = !attn.tensor<T x 3 x 16>
!k = !attn.tensor<T x 3 x 16>
!v = !attn.tensor<T x 4 x 16>
!g = !attn.tensor<T x 4>
!w = !attn.weight<4>
func.func @delta_rule_C2(%s: !attn.sequence, %q: !q, %k: !k, %v: !v, %g: !g, %w: !w) {
  // expected-error @+1 {{C2: expected a multiple of the keys' 3 heads}}
  %0 = attn.delta_rule %q, %k, %v, %g, %g, %w, %w, %s
      : !q, !k, !v, !g, !g, !w, !w -> !v
  return
}

// -----

!q = !attn.tensor<T x 2 x 16>
!k = !attn.tensor<T x 2 x 16>
!v = !attn.tensor<T x 4 x 16>
!g = !attn.tensor<T x 2>
!w = !attn.weight<2>
func.func @delta_rule_C3(%s: !attn.sequence, %q: !q, %k: !k, %v: !v, %g: !g, %w: !w) {
  // expected-error @+1 {{C3: expected decay to be T x 4}}
  %0 = attn.delta_rule %q, %k, %v, %g, %g, %w, %w, %s
      : !q, !k, !v, !g, !g, !w, !w -> !v
  return
}

// -----

!q = !attn.tensor<T x 2 x 16>
!k = !attn.tensor<T x 2 x 16>
!v = !attn.tensor<T x 4 x 24>
!g = !attn.tensor<T x 4>
!w = !attn.weight<4>
func.func @delta_rule_C4(%s: !attn.sequence, %q: !q, %k: !k, %v: !v, %g: !g, %w: !w) {
  // expected-error @+1 {{C4: expected heads of a multiple of 16, not 24}}
  %0 = attn.delta_rule %q, %k, %v, %g, %g, %w, %w, %s
      : !q, !k, !v, !g, !g, !w, !w -> !v
  return
}

// -----

!q = !attn.tensor<T x 2 x 16>
!k = !attn.tensor<T x 2 x 16>
!v = !attn.tensor<T x 4 x 16>
!g = !attn.tensor<T x 4>
!w = !attn.weight<4>
func.func @delta_rule_C5(%s: !attn.sequence, %q: !q, %k: !k, %v: !v, %g: !g, %w: !w) {
  // expected-error @+1 {{C5: expected}}
  %0 = attn.delta_rule %q, %k, %v, %g, %g, %w, %w, %s norm(%w : !w) {norm_epsilon = 0.25 : f32}
      : !q, !k, !v, !g, !g, !w, !w -> !v
  return
}
