// RUN: attn-opt --split-input-file --verify-diagnostics %s

func.func @rope_table_C1_rows(%seq: !attn.sequence) {
  // expected-error @+1 {{C1: expected the result to be T x 8}}
  %y = attn.rope_table %seq default {theta = 1.0e4} : <R x 8>
  return
}

// -----

func.func @rope_table_C1_odd(%seq: !attn.sequence) {
  // expected-error @+1 {{C1: expected an even width}}
  %y = attn.rope_table %seq default {theta = 1.0e4} : <T x 7>
  return
}

// -----

func.func @rope_table_C2_missing(%seq: !attn.sequence) {
  // expected-error @+1 {{C2: the kind linear needs factor}}
  %y = attn.rope_table %seq linear {theta = 1.0e4} : <T x 8>
  return
}

// -----

func.func @rope_table_C2_foreign(%seq: !attn.sequence) {
  // expected-error @+1 {{C2: the kind default has no factor}}
  %y = attn.rope_table %seq default {theta = 1.0e4, factor = 2.0} : <T x 8>
  return
}

// -----

func.func @rope_table_C3_negative(%seq: !attn.sequence) {
  // expected-error @+1 {{C3: theta must be positive}}
  %y = attn.rope_table %seq default {theta = -1.0} : <T x 8>
  return
}

// -----

func.func @rope_table_C3_infinite(%seq: !attn.sequence) {
  // expected-error @+1 {{C3: the frequencies or the amplitude are not finite}}
  %y = attn.rope_table %seq linear {theta = 1.0e4, factor = 1.0e-300} : <T x 8>
  return
}

// -----

func.func @rope_C1(%a: !attn.tensor<2 x T x 8>, %b: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C1: expected the input to be T x heads x d}}
  %y = attn.rope %a, %b : <2 x T x 8>, <T x 8> -> <2 x T x 8>
  return
}

// -----

func.func @rope_C2(%a: !attn.tensor<T x 2 x 8>, %b: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C2: expected the angles to be T x 8}}
  %y = attn.rope %a, %b : <T x 2 x 8>, <T x 10> -> <T x 2 x 8>
  return
}

// -----

func.func @rope_C2_odd(%a: !attn.tensor<T x 2 x 7>, %b: !attn.tensor<T x 7>) {
  // expected-error @+1 {{C2: cannot rotate pairs in heads of 7}}
  %y = attn.rope %a, %b : <T x 2 x 7>, <T x 7> -> <T x 2 x 7>
  return
}

// -----

func.func @rope_C3(%a: !attn.tensor<T x 2 x 8>, %b: !attn.tensor<T x 8>) {
  // expected-error @+1 {{C3: expected the result to be T x 2 x 8}}
  %y = attn.rope %a, %b : <T x 2 x 8>, <T x 8> -> <T x 16>
  return
}

// -----

// cache_layer_C1
// expected-error @+1 {{C1: summary_block must be a power of two}}
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 8}

// -----

// cache_layer_C2
// expected-error @+1 {{C2: a layer with summary_block cannot have a window}}
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16, window = 4}

// -----

func.func @cache_append_C1(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C1: there is no attn.cache_layer @l}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_append_C2_rank(%seq: !attn.sequence, %k: !attn.tensor<T x 16>) {
  // expected-error @+1 {{C2: expected the keys to have rank 3}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 16>, <T x 16>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 4, value_dim = 8}
func.func @cache_append_C2_keys(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C2: expected the keys to be T x 2 x 4}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 4}
func.func @cache_append_C2_values(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C2: expected the values to be T x 2 x 4}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_append_C3(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C3: expected both norm and norm_epsilon}}
  %kv = attn.cache_append @l, %seq, %k, %k {norm_epsilon = 0.5 : f32} : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_append_C4(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %a: !attn.tensor<T x 10>) {
  // expected-error @+1 {{C4: expected the angles to be T x 8}}
  %kv = attn.cache_append @l, %seq, %k, %k rope(%a : !attn.tensor<T x 10>) : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_append_C5_no_summaries(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %g: !attn.weight<2 x 16 x 8>) {
  // expected-error @+1 {{C5: a gate needs a summary_block}}
  %kv = attn.cache_append @l, %seq, %k, %k gate(%g : !attn.weight<2 x 16 x 8>) : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 32}
func.func @cache_append_C5(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %g: !attn.weight<2 x 16 x 8>) {
  // expected-error @+1 {{C5: expected the gate to be 2 x 32 x 8}}
  %kv = attn.cache_append @l, %seq, %k, %k gate(%g : !attn.weight<2 x 16 x 8>) : <T x 2 x 8>, <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, window = 4}
func.func @cache_append_C6_dense(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C6: @l retains a window of 4, but a reader sees all keys}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-note @+1 {{the reader}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, window = 4}
func.func @cache_append_C6_wider(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C6: @l retains a window of 4, but a reader sees 5 keys}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-note @+1 {{the reader}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, window = 5} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, window = 4}
func.func @cache_append_C6_mask(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %q: !attn.tensor<2 x T x 8>) {
  // expected-error @+1 {{C6: @l retains a window of 4, but a reader sees 5 keys}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  %ks = attn.cache_read %kv keys : <2 x S x 8>
  %s = attn.gemm %q, %ks {transpose_b} : <2 x T x 8>, <2 x S x 8> -> <2 x T x S>
  // expected-note @+1 {{the reader}}
  %m = attn.mask %s, %seq {window = 5} : <2 x T x S> -> <2 x T x S>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, window = 4}
func.func @cache_append_C6_mask_of_changed_scores(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %q: !attn.tensor<2 x T x 8>) {
  // expected-error @+1 {{C6: @l retains a window of 4, but a reader sees all keys}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  %ks = attn.cache_read %kv keys : <2 x S x 8>
  %s = attn.gemm %q, %ks {transpose_b} : <2 x T x 8>, <2 x S x 8> -> <2 x T x S>
  %c = attn.silu %s : <2 x T x S> -> <2 x T x S>
  // expected-note @+1 {{the reader}}
  %m = attn.mask %c, %seq : <2 x T x S> -> <2 x T x S>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_append_C7_attention(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C7: a reader's block_size needs summary_block = 16}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  %o = attn.attention %k, %kv {scale = 0.5 : f32, moba = #moba} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 32}
func.func @cache_append_C7_select(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  // expected-error @+1 {{C7: a reader's block_size needs summary_block = 16}}
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  %s = attn.moba_select %k, %kv {moba = #moba} : <T x 2 x 8> -> <2 x T x S>
  return
}

// -----

func.func @cache_read_C1(%kv: !attn.cache) {
  // expected-error @+1 {{C1: expected the cache to come from attn.cache_append}}
  %k = attn.cache_read %kv keys : <2 x S x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @cache_read_C2(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C2: expected the result to be 2 x S x 8}}
  %v = attn.cache_read %kv values : <2 x T x 8>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
func.func @moba_select_C1(%k: !attn.tensor<T x 2 x 8>, %kv: !attn.cache) {
  // expected-error @+1 {{C1: expected the cache to come from attn.cache_append}}
  %s = attn.moba_select %k, %kv {moba = #moba} : <T x 2 x 8> -> <2 x T x S>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}
func.func @moba_select_C2(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %q: !attn.tensor<T x 3 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C2: 3 query heads are not a multiple of the cache's 2}}
  %s = attn.moba_select %q, %kv {moba = #moba} : <T x 3 x 8> -> <3 x T x S>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}
func.func @moba_select_C3(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C3: expected the result to be 2 x T x S}}
  %s = attn.moba_select %k, %kv {moba = #moba} : <T x 2 x 8> -> <T x S>
  return
}

// -----

func.func @mask_C1(%x: !attn.tensor<2 x S x T>, %seq: !attn.sequence) {
  // expected-error @+1 {{C1: expected the input to be 2 x T x S}}
  %y = attn.mask %x, %seq : <2 x S x T> -> <2 x S x T>
  return
}

// -----

func.func @mask_C2_selection(%x: !attn.tensor<2 x T x S>, %seq: !attn.sequence, %s: !attn.tensor<1 x T x S>) {
  // expected-error @+1 {{C2: expected the selection to be 2 x T x S}}
  %y = attn.mask %x, %seq selection(%s : !attn.tensor<1 x T x S>) : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @mask_C2(%x: !attn.tensor<2 x T x S>, %seq: !attn.sequence) {
  // expected-error @+1 {{C2: expected the result to be 2 x T x S}}
  %y = attn.mask %x, %seq : <2 x T x S> -> <T x S>
  return
}

// -----

func.func @mask_empty_window(%x: !attn.tensor<2 x T x S>, %seq: !attn.sequence) {
  // expected-error @+1 {{'window' failed to satisfy constraint: integer from 1}}
  %y = attn.mask %x, %seq {window = 0} : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @misspelt_attribute(%x: !attn.tensor<2 x T x S>, %seq: !attn.sequence) {
  // expected-error @+1 {{has no attribute "windw"}}
  %y = attn.mask %x, %seq {windw = 4} : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @attention_C1(%k: !attn.tensor<T x 2 x 8>, %kv: !attn.cache) {
  // expected-error @+1 {{C1: expected the cache to come from attn.cache_append}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C2(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %q: !attn.tensor<T x 2 x 4>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C2: expected the queries to be T x 2 x 8}}
  %o = attn.attention %q, %kv {scale = 0.5 : f32} : <T x 2 x 4> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C3(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C3: expected the result to be T x 2 x 8}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32} : <T x 2 x 8> -> <T x 16>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C4(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %g: !attn.weight<16>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C4: expected the norm's gain to be 8}}
  %o = attn.attention %k, %kv norm(%g : !attn.weight<16>) {scale = 0.5 : f32, norm_epsilon = 0.5 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C5(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %a: !attn.tensor<T x 10>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C5: expected the angles to be T x 8}}
  %o = attn.attention %k, %kv rope(%a : !attn.tensor<T x 10>) {scale = 0.5 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}
func.func @attention_C6(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C6: expected window or moba, not both}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, window = 4, moba = #moba} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C7_window_ignored(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C7: prefill_kernel is dense, but the attributes call for swa}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, window = 4, prefill_kernel = #attn.kernel<dense>} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

#moba = #attn.moba<block_size = 16, top_k = 4, decode_top_k = 0, share = head, keep_first = 1, keep_recent = 2, dense_below = 0, decode_dense_below = 0>
attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8, summary_block = 16}
func.func @attention_C7_no_budget(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C7: decode_kernel is moba, but the attributes call for dense}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, moba = #moba, decode_kernel = #attn.kernel<moba>} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C6_chunked(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C6: expected a window beside chunked}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, chunked} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C8_sinks(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>, %w: !attn.weight<8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C8: expected the sinks to be 2}}
  %o = attn.attention %k, %kv sinks(%w : !attn.weight<8>) {scale = 0.5 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

attn.cache_layer @l f16 {heads = 2, key_dim = 8, value_dim = 8}
func.func @attention_C8_cap(%seq: !attn.sequence, %k: !attn.tensor<T x 2 x 8>) {
  %kv = attn.cache_append @l, %seq, %k, %k : <T x 2 x 8>, <T x 2 x 8>
  // expected-error @+1 {{C8: expected a positive soft_cap}}
  %o = attn.attention %k, %kv {scale = 0.5 : f32, soft_cap = 0.0 : f32} : <T x 2 x 8> -> <T x 2 x 8>
  return
}

// -----

func.func @mask_C4(%seq: !attn.sequence, %s: !attn.tensor<2 x T x S>) {
  // expected-error @+1 {{C4: expected a window beside chunked}}
  %m = attn.mask %s, %seq {chunked} : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @soft_cap_C2(%s: !attn.tensor<2 x T x S>) {
  // expected-error @+1 {{C2: expected a positive bound}}
  %m = attn.soft_cap %s, -1.0 : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @softmax_C2_beside(%s: !attn.tensor<2 x T x S>, %b: !attn.tensor<1 x T x S>) {
  // expected-error @+1 {{C2: expected beside to be 2 x T x S}}
  %p = attn.softmax %s beside(%b : !attn.tensor<1 x T x S>) : <2 x T x S> -> <2 x T x S>
  return
}

// -----

func.func @softmax_C3(%s: !attn.tensor<2 x T x S>, %w: !attn.weight<8>) {
  // expected-error @+1 {{C3: expected the sinks to be 2}}
  %p = attn.softmax %s sinks(%w : !attn.weight<8>) : <2 x T x S> -> <2 x T x S>
  return
}
