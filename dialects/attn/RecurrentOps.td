// Ops that carry a state of fixed size from token to token. Each has a cache layer of its own,
// which nothing else reads, so there is none to declare.

// `stateSize` and `entrySize` are C++ for the layer's, in which `op` is the plan op.
class State<int id, string stateSize, string entrySize> : Field<"layer", id> {
  let implies = [WritesState];
  let emit = "tables.addState(" # stateSize # ", " # entrySize # ")";
  let storedType = "int";
  let memberType = "CacheLayer";
  let read = "recurrentLayer";
}

defvar Attn_Taps = "attn::weightTypeOf(op.getFilter()).getRows()";
defvar Attn_Channels = "attn::weightTypeOf(op.getFilter()).getColumns()";

def Attn_TapRowsOp : Attn_Op<"tap_rows", [Pure]> {
  let summary = "The filters of a depthwise convolution, with a row for each tap";
  let description = [{
    `result[i, c] = input[c, 0, i]`, where the input is as PyTorch stores it.

    ```mlir
    %filter = attn.tap_rows %conv1d : <8192 x 1 x 4> -> <4 x 8192>
    ```

    - C1: from `channels x 1 x taps`, the result is `taps x channels`.
  }];
  let arguments = (ins Attn_PlainWeight:$input);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Attn_CausalConvOp : Attn_KernelOp<"causal_conv", "CausalConv", 32,
    [State<0, !strconcat("(", Attn_Taps, " - 1) * ", Attn_Channels), Attn_Channels>,
     Input<"input", 1>,
     Vector<"filter", 2, "k.taps * rowLength(*k.out)">, Sequence,
     Computed<Count<"taps", 3>, Attn_Taps>, Flag<"silu", 4>, Out<5>],
    [NamedByWeight]> {
  let summary = "Convolves each channel with its values in the tokens before";
  let description = [{
    `result[t] = sum over i of filter[i] * input[t - (taps - 1) + i]`, channel by channel, and with
    `silu` that function of it. Inputs before position 0 are 0. The state is the last `taps - 1`.

    ```mlir
    %y = attn.causal_conv %x, %filter, %seq {silu} : <T x 8192>, <4 x 8192> -> <T x 8192>
    ```

    - C1: the filter is `taps x channels`.
    - C2: the input and the result are `T x channels`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$filter,
                                 "::mlir::Value":$sequence)>];
}

class PerToken<string operand> {
  string size = "attn::countElements(attn::tensorTypeOf(op.get" # operand #
                "()).getShape()).factor";
}

def Attn_DeltaRuleOp : Attn_KernelOp<"delta_rule", "DeltaRule", 33,
    [State<0, PerToken<"Values">.size # " * attn::tensorTypeOf(op.getKeys()).getDim(2).factor",
           PerToken<"Keys">.size # " + " # PerToken<"Values">.size # " + " #
               PerToken<"Decay">.size>,
     Input<"queries", 1>, Input<"keys", 2>, Input<"values", 3>, Input<"decay", 4>,
     Input<"strength", 5>, Vector<"log_rate", 6, "rowLength(*k.decay)">,
     Vector<"decay_bias", 7, "rowLength(*k.decay)">, Sequence,
     Gain<"norm_gain", 8, "rowLength(*k.out)", "norm">, Input<"gate", 10, "gate">, FusedEpsilon<9>,
     Out<11>]> {
  let summary = "The gated delta rule: linear attention whose state forgets and is corrected";
  let description = [{
    Each value head has a `key_dim x value_dim` state `S` that starts at 0, and shares its queries
    and keys with the rest of its group. With `unit(x) = x / sqrt(sum(x^2) + 1e-6)`, a token does:

    ```
    S      = S * exp(-exp(log_rate) * softplus(decay + decay_bias))
    S      = S + unit(key)^T * sigmoid(strength) * (value - unit(key) * S)
    y      = unit(query) * S / sqrt(key_dim)
    result = rms_norm(y, norm_gain, norm_epsilon) * silu(gate)
    ```

    The norm and the gate are optional.

    ```mlir
    %y = attn.delta_rule %q, %k, %v, %a, %b, %log_rate, %bias, %seq
        : <T x 16 x 128>, <T x 16 x 128>, <T x 32 x 128>, <T x 32>, <T x 32>, <32>, <32>
        -> <T x 32 x 128>
    ```

    - C1: queries and keys are `T x key_heads x key_dim`.
    - C2: the values, the gate and the result are `T x heads x value_dim`, with `heads` a multiple
      of `key_heads`.
    - C3: `decay` and `strength` are `T x heads`, and the two weights have `heads` values.
    - C4: `key_dim` and `value_dim` are multiples of 16.
    - C5: `norm_gain` has `value_dim` values, and comes with `norm_epsilon`.
  }];
  let builders = [OpBuilder<(ins "const DeltaOperands &":$operands, "::mlir::Value":$sequence)>];
}
