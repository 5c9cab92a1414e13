// Positions, the cache, and attention in its plain and fused forms.

class Frequencies<string name, int id, Attr attribute> : Setting<name, attribute, id> {
  let emit = !if(attribute.isOptional, "$get().value_or(llvm::ArrayRef<float>()).vec()",
                 "$get().vec()");
  let storedType = "[float]";
  let memberType = "const float *";
  let memberValue = "nullptr";
  let read = "numbers";
  let points = true;
  let length = "rowLength(*k.out) / 2";
}

// The fields are the launch's, which the op works out from arguments of its own.
def Attn_RopeTableOp : Attn_KernelOp<"rope_table", "RopeTable", 10,
    [Frequencies<"frequencies", 0, DenseF32ArrayAttr>, OptionalFactor<"amplitude", 1>,
     Count<"short_context", 3, OptionalAttr<Attn_Size>>,
     Frequencies<"long_frequencies", 4, OptionalAttr<DenseF32ArrayAttr>>,
     Number<"stretch", 5, DefaultValuedAttr<Attn_Float, "0.0f">, "0">,
     Count<"delay", 6, OptionalAttr<Attn_Size>>, Out<2>]> {
  let summary = "Cosines and sines for the step's positions";
  let description = [{
    `result[t] = amplitude * [cos(t * frequencies) | sin(t * frequencies)]`, where the frequencies
    and the amplitude follow from the attributes as in transformers. Each angle is rounded to f32.
    With `delay`, `t` is so much less than the position.

    | Kind | Needs, besides `theta` | May have |
    |---|---|---|
    | `default` | | |
    | `linear` | `factor` | |
    | `llama3` | `factor`, `original_context`, `low_freq_factor`, `high_freq_factor` | |
    | `yarn` | `factor`, `original_context`, `beta_fast`, `beta_slow` | `truncate`, `attention_factor`, `mscale`, `mscale_all_dim` |
    | `proportional` | `factor`, `rotated_pairs`; the other pairs have a frequency of 0 | |
    | `dynamic` | `factor`, `original_context` | |
    | `longrope` | `factor`, `original_context`, `short_factors`, `long_factors` | `attention_factor` |

    The last two depend on a sequence's length, for which the engine's context stands. If that is over
    the launch's `short_context`, it takes `long_frequencies` or else multiplies frequency `i` by
    `(stretch * context / short_context - stretch + 1) ^ (-2i / (d - 2))`.

    ```mlir
    %angles = attn.rope_table %seq linear {theta = 1.0e4, factor = 2.0} : <T x 64>
    ```

    - C1: the result is `T x d`, with `d` even and at most 65536.
    - C2: the attributes are those of the kind.
    - C3: they are positive, but for the two `mscale`s, and give finite frequencies and amplitude.
    - C4: `short_factors` and `long_factors` have `d / 2` values.
  }];
  let arguments = (ins Attn_Sequence:$sequence, Attn_RopeKindAttr:$kind, Attn_Double:$theta,
                       OptionalAttr<Attn_Double>:$factor,
                       OptionalAttr<Attn_Size>:$original_context,
                       OptionalAttr<Attn_Double>:$low_freq_factor,
                       OptionalAttr<Attn_Double>:$high_freq_factor,
                       OptionalAttr<Attn_Double>:$beta_fast, OptionalAttr<Attn_Double>:$beta_slow,
                       UnitAttr:$truncate, OptionalAttr<Attn_Double>:$attention_factor,
                       OptionalAttr<Attn_Double>:$mscale,
                       OptionalAttr<Attn_Double>:$mscale_all_dim,
                       OptionalAttr<Attn_Count>:$rotated_pairs,
                       OptionalAttr<DenseF32ArrayAttr>:$short_factors,
                       OptionalAttr<DenseF32ArrayAttr>:$long_factors,
                       OptionalAttr<Attn_Size>:$delay);
  let builders = [OpBuilder<(ins "::mlir::Value":$sequence, "const RopeParameters &":$rope,
                                 "int64_t":$headDim)>];
  let assemblyFormat = "$sequence `` $kind attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    RopeParameters getParameters();
    std::vector<float> getFrequencies() {
      return ropeFrequencies(getParameters(), getType().getDim(1).factor);
    }
    float getAmplitude() { return ropeAmplitude(getParameters()); }
    ::mlir::DenseF32ArrayAttr getFrequenciesAttr() {
      return ::mlir::Builder(getContext()).getDenseF32ArrayAttr(getFrequencies());
    }
    ::mlir::FloatAttr getAmplitudeAttr() {
      return ::mlir::Builder(getContext()).getF32FloatAttr(getAmplitude());
    }
    /// Null unless the frequencies depend on the context.
    ::mlir::IntegerAttr getShortContextAttr();
    ::mlir::DenseF32ArrayAttr getLongFrequenciesAttr();
    ::mlir::FloatAttr getStretchAttr();
  }];
}

def Attn_RopeOp : Attn_KernelOp<"rope", "Rope", 11,
    [Input<"input", 0>, Input<"angles", 1>, Flag<"adjacent", 3>, Flag<"trailing", 4>,
     Flag<"inverse", 5>, Out<2>],
    [Rowwise<3>]> {
  let summary = "Rotates pairs of every head by the table's angles";
  let description = [{
    Angle `i` rotates the pair `(i, i + d/2)`, or `(2i, 2i + 1)` if `adjacent`. Entries from `d` on
    stay as they are. With `trailing`, it is the last `d` entries that rotate, and with `inverse`
    they turn the other way.

    ```mlir
    %r = attn.rope %q, %angles : <T x 9 x 64>, <T x 64> -> <T x 9 x 64>
    ```

    - C1: the input is `T x heads x n`.
    - C2: the angles are `T x d`, with `d` even and at most `n`.
    - C3: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$angles,
                                 CArg<"bool", "false">:$adjacent)>];
}

def Attn_CacheLayerOp : Attn_Op<"cache_layer", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "What one layer keeps of each token";
  let description = [{
    With `window`, the layer retains only what a query with that window needs. With
    `summary_block`, it also keeps a summary of every block of that many keys. With a `value_dim`
    of 0 it keeps only keys, as an indexer does. With `sketch_bits`, it keeps the sketches that
    `attn.sketch_select` scores.

    In a `latent` layer the values are MLA's latent and the keys its shared RoPE key. A query scores
    both, so summaries are of `[values | keys]`. In a `tied` layer the keys are also the values.

    With `stride`, it keeps one *entry* for every so many tokens: that of the last of them. With
    `fixed`, its type stays whatever `--kv-type` says.

    ```mlir
    attn.cache_layer @layer0 f16 {heads = 3, key_dim = 64, value_dim = 64, window = 4096}
    ```

    - C1: `summary_block` is a power of two from 16 to 4096.
    - C2: a layer with summaries or sketches retains all its keys, and has only one of the two.
    - C3: a latent layer has one head, and values.
    - C4: a layer that is tied or has a stride has one head, and neither values nor summaries.
    - C5: `stride` is a power of two from 2 to 4096, and comes without a window.
    - C6: `sketch_bits` is 1, 2 or 4.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Attn_CacheTypeAttr:$cache_type, Attn_Size:$heads,
                       Attn_Size:$key_dim, Attn_Count:$value_dim, OptionalAttr<Attn_Size>:$window,
                       OptionalAttr<Attn_Size>:$summary_block, UnitAttr:$latent,
                       UnitAttr:$tied, OptionalAttr<Attn_Size>:$stride, UnitAttr:$fixed,
                       OptionalAttr<Attn_Size>:$sketch_bits);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "const CacheLayerSpec &":$spec)>];
  let assemblyFormat = "$sym_name `` $cache_type attr-dict";
  let extraClassDeclaration = [{
    /// The width of what a fused norm applies to.
    int64_t getNormDim() { return getLatent() ? getValueDim() : getKeyDim(); }
    int64_t getSummaryDim() { return getKeyDim() + (getLatent() ? getValueDim() : 0); }
  }];
}

def AppendedValues : Input<"values", 2, "values"> {
  let clause = "(`,` $values^)?";
  let storedType = "int";
}

def Attn_CacheAppendOp : Attn_KernelOp<"cache_append", "CacheAppend", 12,
    [WrittenLayer<0>, Sequence, Input<"keys", 1>, AppendedValues,
     Gain<"norm_gain", 3, "k.layer.normDim()", "norm">, Input<"angles", 5, "rope">,
     // The plan keeps the gate in the layer.
     Operand<"gate", -1, Attn_PlainWeight, "gate">, FusedEpsilon<4>, Flag<"adjacent", 6>,
     Flag<"trailing", 7>],
    [], [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Stores the step's keys and values";
  let description = [{
    Each key is first normalised, if there is a `norm`, and then rotated as by `attn.rope`, if there
    is a `rope`. A block's summary is its mean key or, with a `gate`, the sum of
    `gate[h, i] * key[i, h]`. In a latent layer the norm is the values', and the rotation is always
    of adjacent pairs.

    The op is pure: a layer is read only through the result, so order is data flow.

    ```mlir
    %kv = attn.cache_append @layer0, %seq, %k, %v rope(%angles : !attn.tensor<T x 64>)
        : <T x 3 x 64>, <T x 3 x 64>
    ```

    - C1: `layer` is an `attn.cache_layer`.
    - C2: keys are `T x heads x key_dim` and values `T x heads x value_dim`, as the layer says.
      Values are absent if `value_dim` is 0.
    - C3: `norm_gain` has a value for each entry that it scales, and comes with `norm_epsilon`.
    - C4: the angles are `T x d`, with `d` even and at most `key_dim`.
    - C5: `gate` is `heads x summary_block x n`, where a summary has `n` entries.
    - C6: the layer retains the window of every reader.
    - C7: the layer's `summary_block` is the `block_size` of every reader with MoBA, and its
      `sketch_bits` the `bits` of every reader with a sketch.
    - C8: the layer is of the kind that each reader needs.
  }];
  let results = (outs Attn_Cache:$result);
  let builders = [OpBuilder<(ins "CacheLayerOp":$layer, "::mlir::Value":$sequence,
                                 "::mlir::Value":$keys, "::mlir::Value":$values,
                                 CArg<"::mlir::Value", "{}">:$gate)>];
  let extraClassDeclaration = [{
    CacheLayerOp getDeclaration();
    bool isLatent();
  }];
  let operandTypes = "type($keys) `` custom<OptionalTensor>(type($values))";
}

class Attn_CacheReaderOp<string mnemonic, string name, int id, list<Field> fields,
                         list<KernelTrait> traits = []>
    : Attn_KernelOp<mnemonic, name, id, fields, traits> {
  code readerDeclaration = [{
    /// The op that gives the cache, and through it the layer.
    CacheAppendOp getAppend();
  }];
  let extraClassDefinition = [{
    CacheAppendOp $cppClass::getAppend() { return getCache().getDefiningOp<CacheAppendOp>(); }
  }];
  let extraClassDeclaration = readerDeclaration;
}

def ReadStream : Choice<"stream", 1, Attn_CacheStream, Attn_CacheStreamAttr> {
  let clause = "`` $stream";
}

def Attn_CacheReadOp : Attn_CacheReaderOp<"cache_read", "CacheRead", 13,
    [Cache<0>, ReadStream, Out<2>]> {
  let summary = "Gathers the pages of the keys or the values into one buffer";
  let description = [{
    Positions that are outside the layer's window for every query of the step read as 0, and so do
    those that a layer with a stride does not keep.

    ```mlir
    %k = attn.cache_read %kv keys : <3 x S x 64>
    ```

    - C1: the cache comes from an `attn.cache_append`.
    - C2: the result is `heads x S x dim`, as appended.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$cache, "CacheStream":$stream)>];
}

def Attn_MobaSelectOp : Attn_CacheReaderOp<"moba_select", "MobaSelect", 14,
    [Input<"queries", 1>, Cache<0>, Input<"latent_queries", 4, "latent">, MobaSettings<2>, Out<3>]> {
  let summary = "Selects blocks of keys by their summaries";
  let description = [{
    `result[h, t, j]` is 1 if query `(t, h)` keeps the block of key `j` and is not before it, else 0.
    On a latent layer, `latent` is the part of the queries that scores the latent.

    ```mlir
    %keep = attn.moba_select %q, %kv {moba = #moba} : <T x 9 x 64> -> <9 x T x S>
    ```

    - C1: the cache comes from an `attn.cache_append`.
    - C2: the queries are `T x heads x key_dim`, with `heads` a multiple of the cache's.
    - C3: the result is `heads x T x S`.
    - C4: `latent` is `T x heads x value_dim`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$cache, "MobaAttr":$moba,
                                 CArg<"::mlir::Value", "{}">:$latentQueries)>];
}

def Attn_SketchSelectOp : Attn_CacheReaderOp<"sketch_select", "SketchSelect", 28,
    [Input<"queries", 1>, Cache<0>, Input<"latent_queries", 2, "latent">, SketchSettings<3>,
     Out<4>]> {
  let summary = "Selects single keys by their sketches";
  let description = [{
    `result[h, t, j]` is 1 if query `(t, h)` keeps key `j`, else 0. `latent` is as in
    `attn.moba_select`. Queries and stored keys are first rotated by Hadamard blocks, as a quantised
    cache's are. For a key `k` in a page of 64, with `c = (2^bits - 1) / 2`:

    ```
    m     = the page's mean key, in bf16
    r     = k - m
    l     = clamp(round(r / (step * rms(r)) + c), 0, 2c) - c     step: 1.596, 0.996 or 0.335
    a     = r . r / r . l, in bf16
    score = q . m + a * (q' . l)                                 q': q in steps of max|q| / 127
    ```

    A head's top is its best score in the first page and the last before the recent keys. The heads of a
    KV head select once: a key ranks by the greatest of their `score - top`. Ties go to the earlier key.

    ```mlir
    %keep = attn.sketch_select %q, %kv {sketch = #sketch} : <T x 9 x 64> -> <9 x T x S>
    ```

    - C1 to C4: as for `attn.moba_select`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$cache,
                                 "SketchAttr":$sketch,
                                 CArg<"::mlir::Value", "{}">:$latentQueries)>];
}

class Window<int id> : Count<"window", id, OptionalAttr<Attn_Size>>;

def Attn_MaskOp : Attn_KernelOp<"mask", "Mask", 15,
    [Input<"input", 0>, Sequence, Input<"selection", 2, "selection">,
     Input<"positions", 4, "positions">, Window<1>, Flag<"chunked", 5>,
     Count<"stride", 6, OptionalAttr<Attn_Size>, "1">, Out<3>]> {
  let summary = "Sets the scores of keys that a query may not see to -infinity";
  let description = [{
    A query sees the keys `t - window < j <= t` where `selection` is not 0, and which are among its
    `positions` from `attn.dsa_select`. All three are optional. With `chunked`, the window does not
    slide: it begins at `t - t % window`. With `stride`, a query sees only the last of every so many
    keys, and `positions` count those.

    ```mlir
    %m = attn.mask %s, %seq {window = 4096} : <9 x T x S> -> <9 x T x S>
    %m = attn.mask %s, %seq selection(%keep : !attn.tensor<9 x T x S>)
        : <9 x T x S> -> <9 x T x S>
    ```

    - C1: the input is `heads x T x S`.
    - C2: the selection and the result have its shape.
    - C3: the positions are `T x top_k`.
    - C4: `chunked` comes with a window.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$sequence,
                                 CArg<"int64_t", "0">:$window,
                                 CArg<"::mlir::Value", "{}">:$selection,
                                 CArg<"::mlir::Value", "{}">:$positions)>];
}

// attn-select-kernels sets it, and a launch must have it.
class SelectedKernel<string name, int id>
    : Choice<name, id, Attn_AttentionKernel, OptionalAttr<Attn_KernelAttr>> {
  let launchArgument = Argument<Attn_KernelAttr, name>.value;
}

class Sinks<int id, string kernel = "k"> : Vector<"sinks", id, kernel # ".out->shape[1]", "sinks">;

// 0 in a plan stands for none.
class SoftCap<int id> : Number<"soft_cap", id, OptionalAttr<Attn_Float>, "0"> {
  let emit = "$get().value_or(0)";
}

def Attn_AttentionOp : Attn_CacheReaderOp<"attention", "Attention", 17,
    [Input<"queries", 1>, Cache<0>, Gain<"norm_gain", 8, "k.layer.keyDim", "norm">,
     Input<"angles", 10, "rope">, Sinks<11>, Factor<"scale", 3>, SoftCap<12>, Window<6>,
     Flag<"chunked", 13>, Flag<"adjacent", 14>, Flag<"trailing", 15>,
     MobaSettings<7, OptionalAttr<Attn_MobaAttr>>,
     SketchSettings<16, OptionalAttr<Attn_SketchAttr>>, FusedEpsilon<9>,
     SelectedKernel<"prefill_kernel", 4>, SelectedKernel<"decode_kernel", 5>, Out<2>],
    [Attends]> {
  let summary = "Causal attention that reads the cache's pages in place";
  let description = [{
    `result = softmax(mask(soft_cap(scale * queries * K^T))) * V`, with `window` and `chunked` as in
    `attn.mask`, `sinks` as in `attn.softmax` and `moba` and `sketch` as in their select ops.
    Queries are first
    normalised and rotated as keys are in `attn.cache_append`. The two kernels are absent until
    `attn-select-kernels` has run.

    ```mlir
    %o = attn.attention %q, %kv rope(%angles : !attn.tensor<T x 64>)
        {scale = 0.125 : f32, window = 4096,
         prefill_kernel = #attn.kernel<swa>, decode_kernel = #attn.kernel<swa>}
        : <T x 9 x 64> -> <T x 9 x 64>
    ```

    - C1: the cache comes from an `attn.cache_append`.
    - C2: the queries are `T x heads x key_dim`, with `heads` a multiple of the cache's.
    - C3: the result is `T x heads x value_dim`.
    - C4: `norm_gain` has `key_dim` values, and comes with `norm_epsilon`.
    - C5: the angles are `T x d`, with `d` even and at most `key_dim`.
    - C6: there is at most one of `window`, `moba` and `sketch`, and `chunked` comes with a window.
    - C7: a phase's kernel is one that computes what the attributes say.
    - C8: `sinks` has a value for each head, and `soft_cap` is positive.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$cache, "float":$scale)>];
  let extraClassDeclaration = readerDeclaration # [{
    VisibleKeys getVisibleKeys() {
      return {.window = getWindow(), .moba = getMobaAttr(), .sketch = getSketchAttr(),
              .chunked = getChunked()};
    }
  }];
}
