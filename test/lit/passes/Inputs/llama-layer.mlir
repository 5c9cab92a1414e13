// A Llama of one layer, as the frontend writes it: 4 heads of 8 over 2 KV heads, tied embeddings.
attn.model @step {model_type = "llama", context_length = 2048}
attn.cache_layer @layer0 f16 {heads = 2, key_dim = 8, value_dim = 8}

func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 100> {
  %table_w = attn.weight "model.embed_tokens.weight" {role = #attn.role<embedding>} : <100 x 32>
  %table = attn.pack %table_w : <100 x 32> -> <100 x 32, bf16>
  %x = attn.embed %table, %seq : <100 x 32, bf16> -> <T x 32>

  %in_gain = attn.weight "model.layers.0.input_layernorm.weight" {layer = 0} : <32>
  %n = attn.rms_norm %x, %in_gain {epsilon = 1.0e-5 : f32} : <T x 32>, <32> -> <T x 32>
  %q_w = attn.weight "model.layers.0.self_attn.q_proj.weight" {layer = 0, role = #attn.role<query>} : <32 x 32>
  %q_p = attn.pack %q_w : <32 x 32> -> <32 x 32, bf16>
  %q = attn.linear %n, %q_p : <T x 32>, <32 x 32, bf16> -> <T x 32>
  %qh = attn.reshape %q : <T x 32> -> <T x 4 x 8>
  %k_w = attn.weight "model.layers.0.self_attn.k_proj.weight" {layer = 0, role = #attn.role<key>} : <16 x 32>
  %k_p = attn.pack %k_w : <16 x 32> -> <16 x 32, bf16>
  %k = attn.linear %n, %k_p : <T x 32>, <16 x 32, bf16> -> <T x 16>
  %kh = attn.reshape %k : <T x 16> -> <T x 2 x 8>
  %v_w = attn.weight "model.layers.0.self_attn.v_proj.weight" {layer = 0, role = #attn.role<value>} : <16 x 32>
  %v_p = attn.pack %v_w : <16 x 32> -> <16 x 32, bf16>
  %v = attn.linear %n, %v_p : <T x 32>, <16 x 32, bf16> -> <T x 16>
  %vh = attn.reshape %v : <T x 16> -> <T x 2 x 8>

  %angles = attn.rope_table %seq default {theta = 1.0e4} : <T x 8>
  %qr = attn.rope %qh, %angles : <T x 4 x 8>, <T x 8> -> <T x 4 x 8>
  %kr = attn.rope %kh, %angles : <T x 2 x 8>, <T x 8> -> <T x 2 x 8>
  %kv = attn.cache_append @layer0, %seq, %kr, %vh : <T x 2 x 8>, <T x 2 x 8>

  %qt = attn.transpose %qr [1, 0, 2] : <T x 4 x 8> -> <4 x T x 8, strides [8, 32, 1]>
  %qc = attn.contiguous %qt : <4 x T x 8, strides [8, 32, 1]> -> <4 x T x 8>
  %ks = attn.cache_read %kv keys : <2 x S x 8>
  %kg = attn.repeat_heads %ks : <2 x S x 8> -> <4 x S x 8>
  %vs = attn.cache_read %kv values : <2 x S x 8>
  %vg = attn.repeat_heads %vs : <2 x S x 8> -> <4 x S x 8>
  %s = attn.gemm %qc, %kg {transpose_b} : <4 x T x 8>, <4 x S x 8> -> <4 x T x S>
  %t = attn.scale %s, 0.353553385 : <4 x T x S> -> <4 x T x S>
  %m = attn.mask %t, %seq : <4 x T x S> -> <4 x T x S>
  %p = attn.softmax %m : <4 x T x S> -> <4 x T x S>
  %a = attn.gemm %p, %vg : <4 x T x S>, <4 x S x 8> -> <4 x T x 8>
  %at = attn.transpose %a [1, 0, 2] : <4 x T x 8> -> <T x 4 x 8, strides [8, 8 * T, 1]>
  %ac = attn.contiguous %at : <T x 4 x 8, strides [8, 8 * T, 1]> -> <T x 4 x 8>
  %ar = attn.reshape %ac : <T x 4 x 8> -> <T x 32>
  %o_w = attn.weight "model.layers.0.self_attn.o_proj.weight" {layer = 0, role = #attn.role<output>} : <32 x 32>
  %o_p = attn.pack %o_w : <32 x 32> -> <32 x 32, bf16>
  %o = attn.linear %ar, %o_p : <T x 32>, <32 x 32, bf16> -> <T x 32>
  %h = attn.add %x, %o : <T x 32>, <T x 32> -> <T x 32>

  %post_gain = attn.weight "model.layers.0.post_attention_layernorm.weight" {layer = 0} : <32>
  %hn = attn.rms_norm %h, %post_gain {epsilon = 1.0e-5 : f32} : <T x 32>, <32> -> <T x 32>
  %gate_w = attn.weight "model.layers.0.mlp.gate_proj.weight" {layer = 0, role = #attn.role<gate>} : <40 x 32>
  %gate_p = attn.pack %gate_w : <40 x 32> -> <40 x 32, bf16>
  %gate = attn.linear %hn, %gate_p : <T x 32>, <40 x 32, bf16> -> <T x 40>
  %act = attn.silu %gate : <T x 40> -> <T x 40>
  %up_w = attn.weight "model.layers.0.mlp.up_proj.weight" {layer = 0, role = #attn.role<up>} : <40 x 32>
  %up_p = attn.pack %up_w : <40 x 32> -> <40 x 32, bf16>
  %up = attn.linear %hn, %up_p : <T x 32>, <40 x 32, bf16> -> <T x 40>
  %gated = attn.mul %act, %up : <T x 40>, <T x 40> -> <T x 40>
  %down_w = attn.weight "model.layers.0.mlp.down_proj.weight" {layer = 0, role = #attn.role<down>} : <32 x 40>
  %down_p = attn.pack %down_w : <32 x 40> -> <32 x 40, bf16>
  %down = attn.linear %gated, %down_p : <T x 40>, <32 x 40, bf16> -> <T x 32>
  %y = attn.add %h, %down : <T x 32>, <T x 32> -> <T x 32>

  %gain = attn.weight "model.norm.weight" : <32>
  %yn = attn.rms_norm %y, %gain {epsilon = 1.0e-5 : f32} : <T x 32>, <32> -> <T x 32>
  %all = attn.linear %yn, %table : <T x 32>, <100 x 32, bf16> -> <T x 100>
  %logits = attn.select_rows %all, %seq : <T x 100> -> <R x 100>
  return %logits : !attn.tensor<R x 100>
}
