// RUN: attn-opt --split-input-file --verify-diagnostics %s

func.func @part_C1(%p: !attn.weight<20 x 128, q8>) {
  // expected-error @+1 {{C1: expected pairs of ascending bounds}}
  %a = attn.part %p along 0 [16, 24] : <20 x 128, q8> -> <8 x 128, q8>
  return
}

// -----

func.func @part_C2(%p: !attn.weight<20 x 128, q8>) {
  // expected-error @+1 {{C2: expected the result to be}}
  %a = attn.part %p along 0 [0, 8] : <20 x 128, q8> -> <9 x 128, q8>
  return
}

// -----

func.func @part_C3(%p: !attn.weight<20 x 128, q8>) {
  // expected-error @+1 {{C3: expected one stretch of columns, in steps of 64}}
  %a = attn.part %p along 1 [0, 32] : <20 x 128, q8> -> <20 x 32, q8>
  return
}

// -----

func.func @part_C4(%p: !attn.weight<20 x 128, q8>) {
  // expected-error @+1 {{C4: expected no other weight}}
  %a = attn.part %p along 0 [0, 8] : <20 x 128, q8> -> <8 x 128, q8>
  %b = attn.part %a along 0 [0, 4] : <8 x 128, q8> -> <4 x 128, q8>
  return
}

// -----

func.func @all_reduce_C1(%x: !attn.tensor<T x 4, strides [8, 1]>) {
  // expected-error @+1 {{C1: expected a contiguous input}}
  %y = attn.all_reduce %x : <T x 4, strides [8, 1]> -> <T x 4>
  return
}

// -----

func.func @all_reduce_C2(%x: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: expected the result}}
  %y = attn.all_reduce %x : <T x 4> -> <T x 8>
  return
}

// -----

func.func @gather_C2(%x: !attn.tensor<T x 4>) {
  // expected-error @+1 {{C2: expected the result}}
  %y = attn.gather %x {unit = 16} : <T x 4> -> <T x 3>
  return
}

// -----

func.func @embed_C2(%s: !attn.sequence, %p: !attn.weight<20 x 128, q8>) {
  // expected-error @+1 {{C2:}}
  %y = attn.embed %p, %s {first_token = 16, all_tokens = 30} : <20 x 128, q8> -> <T x 128>
  return
}
