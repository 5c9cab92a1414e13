// RUN: attn-opt --split-input-file --verify-diagnostics %s

// cache_layer_C4
// expected-error @+1 {{C4: a layer that is tied or has a stride needs heads = 1}}
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 0, tied}

// -----

// cache_layer_C5
// expected-error @+1 {{C5: stride must be a power of two}}
attn.cache_layer @l f16 {heads = 1, key_dim = 8, value_dim = 0, stride = 6}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
attn.cache_layer @p f16 {heads = 1, key_dim = 10, value_dim = 0, stride = 4, tied}
func.func @tied_attention_C1(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %x: !attn.tensor<T x 1 x 10>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  %p = attn.cache_append @p, %seq, %x : <T x 1 x 10>
  // expected-error @+1 {{C1: expected pooled entries of 8}}
  %o = attn.tied_attention %k, %r pooled(%p) {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C2(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %x: !attn.tensor<T x 1 x 10>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C2: expected the queries to be T x 1 x 8}}
  %o = attn.tied_attention %x, %r {scale = 1.0 : f32, window = 7} : <T x 1 x 10> -> <T x 1 x 10>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C3(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %at: !attn.tensor<T x 3>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C3: expected pooled beside positions}}
  %o = attn.tied_attention %k, %r positions(%at : !attn.tensor<T x 3>) {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C4(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %g: !attn.weight<4>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C4: expected the norm's gain to be 8}}
  %o = attn.tied_attention %k, %r norm(%g : !attn.weight<4>) {scale = 1.0 : f32, window = 7, norm_epsilon = 0.5 : f32} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C5(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %a: !attn.tensor<T x 10>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C5: expected the angles to be T x 8}}
  %o = attn.tied_attention %k, %r rope(%a : !attn.tensor<T x 10>) {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C6(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>, %w: !attn.weight<4>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C6: expected the sinks to be 1}}
  %o = attn.tied_attention %k, %r sinks(%w : !attn.weight<4>) {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
func.func @tied_attention_C7(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{C7: decode_kernel is dense}}
  %o = attn.tied_attention %k, %r {scale = 1.0 : f32, window = 7, decode_kernel = #attn.kernel<dense>} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7}
func.func @cache_append_C8_window(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>) {
  // expected-error @+1 {{needs a layer that is tied, without a stride}}
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  %o = attn.tied_attention %k, %r {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @r f16 {heads = 1, key_dim = 8, value_dim = 0, window = 7, tied}
attn.cache_layer @p f32 {heads = 1, key_dim = 8, value_dim = 0, stride = 4, tied}
func.func @cache_append_C8_entries(%seq: !attn.sequence, %k: !attn.tensor<T x 1 x 8>) {
  %r = attn.cache_append @r, %seq, %k : <T x 1 x 8>
  // expected-error @+1 {{needs a layer that is tied, with a stride and the window's type}}
  %p = attn.cache_append @p, %seq, %k : <T x 1 x 8>
  %o = attn.tied_attention %k, %r pooled(%p) {scale = 1.0 : f32, window = 7} : <T x 1 x 8> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @i f32 {heads = 2, key_dim = 8, value_dim = 4, window = 8}
func.func @pool_C1(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %b: !attn.weight<4 x 16>, %v: !attn.tensor<T x 2 x 4>) {
  %i = attn.cache_append @i, %seq, %k, %v : <T x 2 x 8>, <T x 2 x 4>
  // expected-error @+1 {{C1: expected keys and values of one size}}
  %e = attn.pool %i, %b {stride = 4} : <4 x 16> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @i f32 {heads = 2, key_dim = 8, value_dim = 8, window = 8}
func.func @pool_C2(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %b: !attn.weight<4 x 16>) {
  %i = attn.cache_append @i, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C2: expected the bias to be 2 x 16}}
  %e = attn.pool %i, %b {stride = 2} : <4 x 16> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @i f32 {heads = 2, key_dim = 8, value_dim = 8, window = 8}
func.func @pool_C3(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %b: !attn.weight<4 x 16>) {
  %i = attn.cache_append @i, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C3: expected the result to be T x 1 x 8}}
  %e = attn.pool %i, %b {stride = 4} : <4 x 16> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @i f32 {heads = 2, key_dim = 8, value_dim = 8, window = 7}
func.func @cache_append_C6_pool(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %b: !attn.weight<4 x 16>) {
  // expected-error @+1 {{retains a window of 7, but a reader sees 8 keys}}
  %i = attn.cache_append @i, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-note @+1 {{the reader}}
  %e = attn.pool %i, %b {stride = 4} : <4 x 16> -> <T x 1 x 8>
  return
}

// -----

attn.cache_layer @i f16 {heads = 2, key_dim = 8, value_dim = 8, window = 8}
func.func @cache_append_C8_pool(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %b: !attn.weight<4 x 16>) {
  // expected-error @+1 {{needs a layer that is f32}}
  %i = attn.cache_append @i, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  %e = attn.pool %i, %b {stride = 4} : <4 x 16> -> <T x 1 x 8>
  return
}

// -----

func.func @merge_streams_C1(%x: !attn.tensor<T x 90>, %l: !attn.tensor<T x 8>, %s: !attn.weight<3>, %b: !attn.weight<8>) {
  // expected-error @+1 {{C1: expected rows of 1 to 8 streams}}
  %z = attn.merge_streams %x, %l, %s, %b {epsilon = 0.0 : f32} : <T x 90>, <T x 8>, <3>, <8> -> <T x 10>
  return
}

// -----

func.func @merge_streams_C2(%x: !attn.tensor<T x 20>, %l: !attn.tensor<T x 2>, %s: !attn.weight<3>, %b: !attn.weight<2>) {
  // expected-error @+1 {{C2: expected the scales to be 1}}
  %z = attn.merge_streams %x, %l, %s, %b {epsilon = 0.0 : f32} : <T x 20>, <T x 2>, <3>, <2> -> <T x 10>
  return
}

// -----

func.func @merge_streams_C3(%x: !attn.tensor<T x 20>, %l: !attn.tensor<T x 8>, %s: !attn.weight<3>, %b: !attn.weight<2>) {
  // expected-error @+1 {{C3: expected the bias to be 8}}
  %z = attn.merge_streams %x, %l, %s, %b {epsilon = 0.0 : f32} : <T x 20>, <T x 8>, <3>, <2> -> <T x 10>
  return
}

// -----

func.func @update_streams_C1(%x: !attn.tensor<T x 25>, %l: !attn.tensor<T x 8>, %s: !attn.weight<3>, %b: !attn.weight<8>, %y: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C1: expected rows of 1 to 8 streams}}
  %z = attn.update_streams %x, %l, %s, %b, %y {epsilon = 0.0 : f32, iterations = 1} : <T x 25>, <T x 8>, <3>, <8>, <T x 10> -> <T x 25>
  return
}

// -----

func.func @update_streams_C2(%x: !attn.tensor<T x 20>, %l: !attn.tensor<T x 2>, %s: !attn.weight<3>, %b: !attn.weight<8>, %y: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C2: expected the logits to be T x 8}}
  %z = attn.update_streams %x, %l, %s, %b, %y {epsilon = 0.0 : f32, iterations = 1} : <T x 20>, <T x 2>, <3>, <8>, <T x 10> -> <T x 20>
  return
}

// -----

func.func @update_streams_C3(%x: !attn.tensor<T x 20>, %l: !attn.tensor<T x 8>, %s: !attn.weight<3>, %b: !attn.weight<2>, %y: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C3: expected the bias to be 8}}
  %z = attn.update_streams %x, %l, %s, %b, %y {epsilon = 0.0 : f32, iterations = 1} : <T x 20>, <T x 8>, <3>, <2>, <T x 10> -> <T x 20>
  return
}

// -----

func.func @update_streams_C4(%x: !attn.tensor<T x 20>, %l: !attn.tensor<T x 8>, %s: !attn.weight<3>, %b: !attn.weight<8>, %y: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C4: expected at most 1000 iterations}}
  %z = attn.update_streams %x, %l, %s, %b, %y {epsilon = 0.0 : f32, iterations = 1001} : <T x 20>, <T x 8>, <3>, <8>, <T x 10> -> <T x 20>
  return
}
