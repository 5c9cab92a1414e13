// RUN: attn-opt %s --split-input-file --verify-diagnostics

// routing_C1
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C1: kept_groups must be from 1 to groups, 2, not 3}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 2, kept_groups = 3, group_top = 1, normalise = false>} : <T x 6> -> <T x 2 x 2>
  return
}

// -----

// routing_C2
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C2: group_top must be 1 or 2}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 1, kept_groups = 1, group_top = 3, normalise = false>} : <T x 6> -> <T x 2 x 2>
  return
}

// -----

// route_C1
func.func @f(%l: !attn.tensor<S x 6>) {
  // expected-error @+1 {{C1: expected the logits to be T x n or R x n}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 1, kept_groups = 1, group_top = 1, normalise = false>} : <S x 6> -> <T x 2 x 2>
  return
}

// -----

// route_C1
func.func @f(%l: !attn.tensor<T x 6>, %b: !attn.weight<5>) {
  // expected-error @+1 {{C1: expected the bias to be 6, not 5}}
  %0 = attn.route %l bias(%b : !attn.weight<5>) {routing = #attn.routing<score = softmax, groups = 1, kept_groups = 1, group_top = 1, normalise = false>} : <T x 6> -> <T x 2 x 2>
  return
}

// -----

// route_C2
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C2: expected the result to be T x 2 x 2, not T x 2}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 1, kept_groups = 1, group_top = 1, normalise = false>} : <T x 6> -> <T x 2>
  return
}

// -----

// route_C3
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C3: 6 experts do not make 4 equal groups}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 4, kept_groups = 1, group_top = 1, normalise = false>} : <T x 6> -> <T x 2 x 2>
  return
}

// -----

// route_C3
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C3: 6 experts do not make 6 equal groups of at least 2}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 6, kept_groups = 2, group_top = 2, normalise = false>} : <T x 6> -> <T x 2 x 2>
  return
}

// -----

// route_C4
func.func @f(%l: !attn.tensor<T x 6>) {
  // expected-error @+1 {{C4: cannot choose 3 experts from the 2}}
  %0 = attn.route %l {routing = #attn.routing<score = softmax, groups = 3, kept_groups = 1, group_top = 1, normalise = false>} : <T x 6> -> <T x 2 x 3>
  return
}

// -----

// experts_C1
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<R x 2 x 2>, %a: !attn.weight<6 x 32 x 4, q4>, %b: !attn.weight<6 x 4 x 9, q4>) {
  // expected-error @+1 {{C1: expected the routes to be T x 2 x 2, not R x 2 x 2}}
  %0 = attn.experts %x, %r, %a, %b : <T x 4>, <R x 2 x 2>, <6 x 32 x 4, q4>, <6 x 4 x 9, q4> -> <T x 4>
  return
}

// -----

// experts_C2
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 2>, %a: !attn.weight<6 x 32 x 4, q4>, %b: !attn.weight<6 x 5 x 9, q4>) {
  // expected-error @+1 {{C2: expected down to be 6 x 4 x 9}}
  %0 = attn.experts %x, %r, %a, %b : <T x 4>, <T x 2 x 2>, <6 x 32 x 4, q4>, <6 x 5 x 9, q4> -> <T x 4>
  return
}

// -----

// experts_C2
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 2>, %a: !attn.weight<6 x 18 x 4, q4>, %b: !attn.weight<6 x 4 x 9, q4>) {
  // expected-error @+1 {{C2: expected gate_up to be 6 x 32 x 4}}
  %0 = attn.experts %x, %r, %a, %b : <T x 4>, <T x 2 x 2>, <6 x 18 x 4, q4>, <6 x 4 x 9, q4> -> <T x 4>
  return
}

// -----

// experts_C2
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 2>, %a: !attn.weight<32 x 4, q4>, %b: !attn.weight<6 x 4 x 9, q4>) {
  // expected-error @+1 {{must be a stack of matrices from attn.pack}}
  %0 = attn.experts %x, %r, %a, %b : <T x 4>, <T x 2 x 2>, <32 x 4, q4>, <6 x 4 x 9, q4> -> <T x 4>
  return
}

// -----

// experts_C3
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 2>, %a: !attn.weight<6 x 32 x 4, q4>, %b: !attn.weight<6 x 4 x 9, q4>) {
  // expected-error @+1 {{C3: expected the result to be T x 4}}
  %0 = attn.experts %x, %r, %a, %b : <T x 4>, <T x 2 x 2>, <6 x 32 x 4, q4>, <6 x 4 x 9, q4> -> <T x 9>
  return
}

// -----

// experts_C3
func.func @f(%x: !attn.tensor<T x 4>, %r: !attn.tensor<T x 2 x 2>, %a: !attn.weight<6 x 32 x 4, q4>, %b: !attn.weight<6 x 4 x 9, q4>, %s: !attn.tensor<T x 9>) {
  // expected-error @+1 {{C3: expected the residual to be T x 4}}
  %0 = attn.experts %x, %r, %a, %b residual(%s : !attn.tensor<T x 9>) : <T x 4>, <T x 2 x 2>, <6 x 32 x 4, q4>, <6 x 4 x 9, q4> -> <T x 4>
  return
}

// -----

// linear_of_a_stack
func.func @f(%x: !attn.tensor<T x 4>, %w: !attn.weight<2 x 4 x 4, f32>) {
  // expected-error @+1 {{must be a matrix from attn.pack}}
  %0 = attn.linear %x, %w : <T x 4>, <2 x 4 x 4, f32> -> <T x 4>
  return
}

// -----

// weight_C2
func.func @f() {
  // expected-error @+1 {{C2: expected at most one '*'}}
  %0 = attn.weight "experts.*.weight" : <4 x 4>
  return
}

// -----

// concat_rows_C1
func.func @f(%a: !attn.weight<2 x 4 x 4>) {
  // expected-error @+1 {{C1: expected matrices or vectors}}
  %0 = attn.concat_rows %a : !attn.weight<2 x 4 x 4> -> <2 x 4 x 4>
  return
}

// -----

// importance_C1
func.func @f(%a: !attn.weight<2 x 4 x 4>) {
  // expected-error @+1 {{C1: expected the result to be 2 x 4, not 4}}
  %0 = attn.importance %a : <2 x 4 x 4> -> <4>
  return
}

// -----

// importance_C2
func.func @f(%a: !attn.weight<2 x 4 x 4>, %b: !attn.weight<3 x 4 x 4>) {
  // expected-error @+1 {{C2: a source has 3 matrices, but the reader has 2}}
  %0 = attn.importance %a from(%b : !attn.weight<3 x 4 x 4>) : <2 x 4 x 4> -> <2 x 4>
  return
}
