// RUN: attn-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// program C1
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  plan.return %x : <T x 8>
}
// expected-error @below {{C1: is the module's second program}}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// program C2: an op that was not lowered
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C2: is neither a plan op}}
  %bad = attn.silu %x : <T x 8> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// program C2: another terminator
// expected-error @below {{C2: must end with plan.return}}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  "other.end"() : () -> ()
}

// -----

// program C3: two appends
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %q = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  plan.cache_append "append" @layer, %q, %q : <T x 2 x 4>, <T x 2 x 4>
  // expected-error @below {{C3: appends to @layer again}}
  plan.cache_append "append" @layer, %q, %q : <T x 2 x 4>, <T x 2 x 4>
  plan.return %x : <T x 8>
}

// -----

// program C3: a read before the append
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C3: reads @layer before}}
  %bad = plan.cache_read "bad" @layer keys : <2 x S x 4>
  plan.return %x : <T x 8>
}

// -----

// program C4
attn.cache_layer @layer f16 {heads = 2, key_dim = 4, value_dim = 4}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0, ragged} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %q = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  plan.cache_append "append" @layer, %q, %q : <T x 2 x 4>, <T x 2 x 4>
  // expected-error @below {{C4: needs the step to be one sequence}}
  %bad = plan.cache_read "bad" @layer keys : <2 x S x 4>
  plan.return %x : <T x 8>
}

// -----

// program C5
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %rows = attn.weight "few" : <4 x 8>
  %few = attn.pack %rows : <4 x 8> -> <4 x 8, f16>
  // expected-error @below {{C5: has 4 rows for 8 logits}}
  %bad = plan.embed "bad" %few : <4 x 8, f16> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// sizes C1: none
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C1: expected at least one size}}
  %bad = plan.slot []
  plan.return %x : <T x 8>
}

// -----

// sizes C1: an empty one
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C1: expected at least one size}}
  %bad = plan.slot [0 * T]
  plan.return %x : <T x 8>
}

// -----

// view C1
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %q = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  // expected-error @below {{C1: must view a launch's result}}
  %bad = plan.view %q at 0 : <T x 2 x 4> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// view C2: by one element
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C2: may reach past the end}}
  %bad = plan.view %x at 5 : <T x 8> -> <T x 4, strides [8, 1]>
  plan.return %x : <T x 8>
}

// -----

// view C2: by its stride
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C2: may reach past the end}}
  %bad = plan.view %x at 0 : <T x 8> -> <T x 4, strides [9, 1]>
  plan.return %x : <T x 8>
}

// -----

// view C2: in a sequence longer than its step
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C2: may reach past the end}}
  %bad = plan.view %x at 0 : <T x 8> -> <S x 8>
  plan.return %x : <T x 8>
}

// -----

// view C2: by an offset that would wrap
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{C2: may reach past the end}}
  %bad = plan.view %x at 9223372036854775807 : <T x 8> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// return C1
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %q = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  // expected-error @below {{C1: expected logits of R x n or T x n}}
  plan.return %q : <T x 2 x 4>
}

// -----

// any launch
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  // expected-error @below {{no control characters in the name}}
  %bad = plan.silu "two\nlines" %x : <T x 8> -> <T x 8>
  plan.return %x : <T x 8>
}

// -----

// program C3
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %w = attn.weight "w" : <8 x 8>
  %m = attn.pack %w : <8 x 8> -> <8 x 8, f16>
  %x = plan.embed "x" %m : <8 x 8, f16> -> <T x 8>
  %k = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  // expected-error @below {{C3: expected @layer to be an attn.cache_layer}}
  plan.cache_append "bad" @layer, %k, %k : <T x 2 x 4>, <T x 2 x 4>
  plan.return %x : <T x 8>
}

// -----

// expected-error @below {{C1: is a predictor, but follows no program}}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0, predictor} {
  %x = plan.input : <T x 8>
  plan.return %x : <T x 8>
}

// -----

// expected-error @below {{C5: has neither logits nor an embedding table}}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %x = plan.input : <T x 8>
  plan.return states(%x : !attn.tensor<T x 8>)
}

// -----

// expected-error @below {{C6: must begin with one plan.input if it is a predictor, and else has none}}
plan.program attributes {context_length = 8, model_type = "toy", opt_level = 0} {
  %x = plan.input : <T x 8>
  plan.return %x : <T x 8>
}
