// RUN: attn-opt --split-input-file --verify-diagnostics %s

func.func @sparse_ffn_C1(%x: !attn.tensor<T x 4>, %p: !attn.weight<20 x 4, bf16>, %d: !attn.weight<4 x 20, bf16>) {
  // expected-error @+1 {{C1: expected a matrix}}
  %y = attn.sparse_ffn %x, %p, %d : <T x 4>, <20 x 4, bf16>, <4 x 20, bf16> -> <T x 4>
  return
}

// -----

func.func @sparse_ffn_C2(%x: !attn.tensor<T x 4>, %p: !attn.weight<20 x 4, bf16>) {
  // expected-error @+1 {{C2: expected wanted}}
  %y = attn.sparse_ffn %x, %p, %p wanted(%x : !attn.tensor<T x 4>) : <T x 4>, <20 x 4, bf16>, <20 x 4, bf16> -> <T x 4>
  return
}

// -----

func.func @sparse_ffn_C3(%x: !attn.tensor<T x 4>, %p: !attn.weight<20 x 4, bf16>, %r: !attn.tensor<T x 5>) {
  // expected-error @+1 {{C3: expected the residual}}
  %y = attn.sparse_ffn %x, %p, %p residual(%r : !attn.tensor<T x 5>) : <T x 4>, <20 x 4, bf16>, <20 x 4, bf16> -> <T x 4>
  return
}

// -----

func.func @sparse_ffn_C4(%x: !attn.tensor<T x 4>, %w: !attn.weight<20 x 4>) {
  %p = attn.pack %w : <20 x 4> -> <20 x 4, bf16>
  // expected-error @+1 {{C4: expected down to be packed by_rows}}
  %y = attn.sparse_ffn %x, %p, %p : <T x 4>, <20 x 4, bf16>, <20 x 4, bf16> -> <T x 4>
  return
}

// -----

func.func @pack_C3(%x: !attn.tensor<T x 4>, %w: !attn.weight<20 x 4>) {
  // expected-error @+1 {{C3: expected only attn.sparse_ffn to read it}}
  %p = attn.pack %w {by_rows} : <20 x 4> -> <20 x 4, bf16>
  %y = attn.linear %x, %p : <T x 4>, <20 x 4, bf16> -> <T x 20>
  return
}

// -----

func.func @transposed_C1(%w: !attn.weight<20 x 4>) {
  // expected-error @+1 {{C1: expected the result}}
  %t = attn.transposed %w : <20 x 4> -> <20 x 4>
  return
}

// -----

func.func @sort_rows_C1(%w: !attn.weight<20 x 4>, %k: !attn.weight<4>) {
  // expected-error @+1 {{C1: expected the keys}}
  %t = attn.sort_rows %w by %k : <20 x 4>, <4>
  return
}
