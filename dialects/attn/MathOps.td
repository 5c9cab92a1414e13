// Projections, norms and elementwise arithmetic.

def Attn_EmbedOp : Attn_KernelOp<"embed", "Embed", 1,
    [Matrix<"table", 0>, Sequence, OptionalFactor<"alpha", 2>] #
        PartFields<"first_token", "all_tokens", 3>.fields # [Out<1>],
    [NamedByWeight, LooksUp]> {
  let summary = "Looks up the step's tokens";
  let description = [{
    `result[t] = alpha * table[token t]`

    With `all_tokens`, the table has only the rows from `first_token` on, and other tokens give 0.

    ```mlir
    %x = attn.embed %table, %seq : <49152 x 576, bf16> -> <T x 576>
    ```

    - C1: from a table `vocab x n`, the result is `T x n`.
    - C2: `first_token` comes with `all_tokens`, and the table's rows lie within those.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$table, "::mlir::Value":$sequence)>];
}

def Attn_RmsNormOp : Attn_KernelOp<"rms_norm", "RmsNorm", 2,
    [Input<"input", 0>, Gain<"gain", 1, "rowLength(*k.out)">, Residual<4>, Epsilon<"epsilon", 2>,
     Out<3>],
    [TokenWise, NamedByWeight, Rowwise<4>]> {
  let summary = "Root-mean-square norm along the last dimension";
  let description = [{
    `result = input / sqrt(mean(input^2) + epsilon) * gain + residual`

    ```mlir
    %n = attn.rms_norm %x, %gain {epsilon = 1.0e-5 : f32} : <T x 576>, <576> -> <T x 576>
    ```

    - C1: the input has rank 2 or 3.
    - C2: the gain has one value for each column.
    - C3: the result and `residual` have the input's shape.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$gain, "float":$epsilon)>];
}

def Attn_LayerNormOp : Attn_KernelOp<"layer_norm", "LayerNorm", 18,
    [Input<"input", 0>, Gain<"gain", 1, "rowLength(*k.out)">,
     Vector<"bias", 2, "rowLength(*k.out)">, Epsilon<"epsilon", 3>, Out<4>],
    [TokenWise, NamedByWeight, Rowwise<6>]> {
  let summary = "Layer norm along the last dimension";
  let description = [{
    `result = (input - mean) / sqrt(variance + epsilon) * gain + bias`

    ```mlir
    %n = attn.layer_norm %x, %gain, %bias {epsilon = 1.0e-6 : f32}
        : <T x 128>, <128>, <128> -> <T x 128>
    ```

    - C1: the input has rank 2 or 3.
    - C2: the gain and the bias have one value for each column.
    - C3: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$gain,
                                 "::mlir::Value":$bias, "float":$epsilon)>];
}

def Attn_LinearOp : Attn_KernelOp<"linear", "Linear", 3,
    [Input<"input", 0>, Matrix<"matrix", 1>, Gain<"norm_gain", 4, "k.matrix.columns", "norm">,
     Vector<"bias", 6, "k.matrix.rows", "bias">, Residual<8>, OptionalFactor<"alpha", 3>,
     FusedEpsilon<5>, Flag<"swiglu", 7>] # GatingFields<9, 13>.fields # [Out<2>],
    [TokenWise, NamedByWeight]> {
  let summary = "Projects rows by a weight, with what can be fused around that";
  let description = [{
    ```
    y      = alpha * rms_norm(input, norm_gain, norm_epsilon) * matrix^T + bias
    result = swiglu(y) + residual
    ```

    All but the product is optional. With `swiglu`, the matrix and the bias are laid out as by
    `attn.interleave_rows`, and `swiglu(y)` joins its gate and up halves as `attn.gate` does, with
    the same settings: by default `silu(gate) * up`.

    ```mlir
    %q = attn.linear %x, %w : <T x 576>, <192 x 576, bf16> -> <T x 192>
    %h = attn.linear %x, %w norm(%g : !attn.weight<576>) bias(%b : !attn.weight<64>)
        residual(%r : !attn.tensor<T x 20>) {norm_epsilon = 1.0e-5 : f32, swiglu}
        : <T x 576>, <64 x 576, q4> -> <T x 20>
    ```

    - C1: the input is `rows x k` and the matrix `n x k`.
    - C2: the result is `rows x n`; with `swiglu`, `rows x m` where `n = 2 * roundUp(m, 16)`.
    - C3: `norm_gain` has `k` values, and comes with `norm_epsilon`.
    - C4: `bias` has `n` values.
    - C5: `residual` has the result's shape.
    - C6: a gate's settings come with `swiglu`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$matrix)>];
}

def Attn_HeadLinearOp : Attn_KernelOp<"head_linear", "HeadLinear", 19,
    [Input<"input", 0>, Stack<"matrices", 1>, Out<2>],
    [NamedByWeight]> {
  let summary = "Projects each head by a matrix of its own";
  let description = [{
    `result[t, h] = matrices[h] * input[t, h]`

    ```mlir
    %a = attn.head_linear %q, %w : <T x 16 x 128>, <16 x 512 x 128, bf16> -> <T x 16 x 512>
    ```

    - C1: the input is `T x heads x k` and the stack `heads x n x k`.
    - C2: the result is `T x heads x n`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$matrices)>];
}

def Attn_BiasAddOp : Attn_KernelOp<"bias_add", "BiasAdd", 9,
    [Input<"input", 0>, Vector<"bias", 1, "rowLength(*k.out)">, Out<2>],
    [TokenWise, KeepsChannels, NamedByWeight, Rowwise<1>]> {
  let summary = "Adds a weight to every row";
  let description = [{
    ```mlir
    %y = attn.bias_add %x, %bias : <T x 576>, <576> -> <T x 576>
    ```

    - C1: the input is `rows x n`, and the bias has `n` values.
    - C2: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$bias)>];
}

def Attn_GemmOp : Attn_KernelOp<"gemm", "Gemm", 4,
    [StridedInput<"a", 0>, StridedInput<"b", 1>, OptionalFactor<"alpha", 3>, Flag<"transpose_b", 4>,
     Out<2>]> {
  let summary = "Batched product of two activations";
  let description = [{
    `result[i] = alpha * a[i] * b[i / (batch / b_batch)]`, with `b` transposed if `transpose_b`.

    ```mlir
    %s = attn.gemm %q, %k {alpha = 0.125 : f32, transpose_b}
        : <9 x T x 64>, <3 x S x 64> -> <9 x T x S>
    ```

    - C1: `a` is `batch x m x k`, and `b` is `b_batch x k x n`, or `b_batch x n x k` if transposed.
    - C2: `batch` is a multiple of `b_batch`.
    - C3: one of the last two strides of `a`, and of `b`, is 1.
    - C4: the result is `batch x m x n`.
    - C5: `k` is not `R`, which may be 0.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b,
                                 CArg<"bool", "false">:$transposeB)>];
  let extraClassDeclaration = [{
    /// Whether an operand may have this layout.
    static bool canRead(ActivationType type) {
      return ::llvm::is_contained(type.getStrides().take_back(2), Extent(1));
    }
  }];
}

class Attn_UnaryOp<string mnemonic, string kind, Field factor, list<KernelTrait> traits = []>
    : Attn_KernelOp<mnemonic, "Unary", 7,
        [Computed<Choice<"kind", 0, UnaryKind>, "fb::UnaryKind::" # kind>, Input<"input", 1>, factor,
         Out<3>],
        !listconcat([TokenWise, Rowwise<1>], traits)>;

def ScaleFactor : Factor<"factor", 2> { let lead = "$factor"; }

def Attn_ScaleOp : Attn_UnaryOp<"scale", "Scale", ScaleFactor, [KeepsChannels]> {
  let summary = "Multiplies by a constant";
  let description = [{
    ```mlir
    %t = attn.scale %s, 0.125 : <9 x T x S> -> <9 x T x S>
    ```

    - C1: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "float":$factor)>];
  let hasFolder = 1;
}

def Attn_SiluOp : Attn_UnaryOp<"silu", "Silu", Computed<ScaleFactor, "1">> {
  let summary = "The sigmoid-weighted linear unit";
  let description = [{
    `result = input / (1 + exp(-input))`

    ```mlir
    %y = attn.silu %x : <T x 1536> -> <T x 1536>
    ```

    - C1: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
}

def Attn_ReluOp : Attn_UnaryOp<"relu", "Relu", Computed<ScaleFactor, "1">> {
  let summary = "The rectified linear unit";
  let description = [{
    `result = max(input, 0)`

    ```mlir
    %y = attn.relu %x : <T x 1536> -> <T x 1536>
    ```

    - C1: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
}

def Attn_GeluOp : Attn_UnaryOp<"gelu", "Gelu", Computed<ScaleFactor, "1">> {
  let summary = "The Gaussian error linear unit, without the approximation of `attn.gate`";
  let description = [{
    `result = input * (1 + erf(input / sqrt(2))) / 2`

    ```mlir
    %y = attn.gelu %x : <T x 1536> -> <T x 1536>
    ```

    - C1: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
}

def Attn_SoftCapOp : Attn_UnaryOp<"soft_cap", "SoftCap", ScaleFactor> {
  let summary = "Keeps values smoothly within a bound";
  let description = [{
    `result = factor * tanh(input / factor)`

    ```mlir
    %t = attn.soft_cap %s, 50.0 : <9 x T x S> -> <9 x T x S>
    ```

    - C1: the shape does not change.
    - C2: the factor is positive.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "float":$factor)>];
}

def Attn_SoftmaxOp : Attn_KernelOp<"softmax", "Softmax", 16,
    [Input<"input", 0>, Vector<"sinks", 2, "k.out->shape[0]", "sinks">,
     Input<"beside", 3, "beside">, Out<1>],
    [Rowwise<4>]> {
  let summary = "Softmax along the last dimension";
  let description = [{
    The logit `sinks[h]`, and the row `beside[h, t]`, take part in the softmax of row `(h, t)`, but
    their shares are left out of the result.

    ```mlir
    %p = attn.softmax %m sinks(%s : !attn.weight<9>) : <9 x T x S> -> <9 x T x S>
    ```

    - C1: the input has rank 3.
    - C2: the result and `beside` have its shape.
    - C3: `sinks` has a value for each index of the first dimension.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, CArg<"::mlir::Value", "{}">:$sinks,
                                 CArg<"::mlir::Value", "{}">:$beside)>];
}

class Attn_BinaryOp<string mnemonic, string kind, string what>
    : Attn_KernelOp<mnemonic, "Binary", 8,
        [Computed<Choice<"kind", 0, BinaryKind>, "fb::BinaryKind::" # kind>, Input<"lhs", 1>,
         Input<"rhs", 2>, Out<3>],
        [TokenWise, Rowwise<1>], [Commutative]> {
  let summary = "Elementwise " # what;
  let description = [{
    ```mlir
    %z = attn.}] # mnemonic # [{ %x, %y : <T x 576>, <T x 576> -> <T x 576>
    ```

    - C1: the operands and the result have one shape.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs)>];
}

def Attn_AddOp : Attn_BinaryOp<"add", "Add", "sum">;
def Attn_MulOp : Attn_BinaryOp<"mul", "Mul", "product">;

def Attn_GateOp : Attn_KernelOp<"gate", "Gate", 29,
    [Input<"gate", 0>, Input<"up", 1>, Residual<2>] # GatingFields<3, 8>.fields # [Out<7>],
    [TokenWise, Rowwise<8>]> {
  let summary = "Multiplies one tensor by a function of another";
  let description = [{
    `result = f(gate) * (up + up_offset) + residual`

    With a `gate_limit` above 0, `gate` is first capped at it, and `up` clamped to within it of 0.
    With `z = gate_slope * gate`:

    | `gate_function` | `f(gate)` |
    |---|---|
    | `silu`, the default | `gate * sigmoid(z)` |
    | `gelu` | `gate * (1 + tanh(sqrt(2 / pi) * (z + 0.044715 * z^3))) / 2` |
    | `sigmoid` | `sigmoid(z)` |
    | `relu` | `gate` if that is at least `gate_threshold`, else 0 |
    | `drelu` | The same, and a negative `up` counts as 0 |

    ```mlir
    %h = attn.gate %g, %u {gate_function = #attn.function<gelu>}
        : <T x 1536>, <T x 1536> -> <T x 1536>
    %y = attn.gate %g, %u {gate_function = #attn.function<sigmoid>}
        : <T x 1>, <T x 576> -> <T x 576>
    ```

    - C1: `gate` has the shape of `up`, or one value for each of its rows.
    - C2: the result and `residual` have the shape of `up`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$gate, "::mlir::Value":$up,
                                 "const Gating &":$gating)>];
}

def Attn_ScaleByOp : Attn_KernelOp<"scale_by", "ScaleBy", 30,
    [Input<"input", 0>, Vector<"factor", 1, "1">, Out<2>],
    [TokenWise, KeepsChannels, NamedByWeight, Rowwise<1>]> {
  let summary = "Multiplies by a weight of one value";
  let description = [{
    ```mlir
    %y = attn.scale_by %x, %w : <T x 576>, <1> -> <T x 576>
    ```

    - C1: the weight has one value.
    - C2: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$factor)>];
}

def Attn_ScaleByPositionOp : Attn_KernelOp<"scale_by_position", "ScaleByPosition", 31,
    [Input<"input", 0>, Sequence, Factor<"beta", 1>, Count<"period", 2>,
     Count<"offset", 3, Attn_Count>, Out<4>],
    [KeepsChannels]> {
  let summary = "Multiplies each token's row by a factor that grows with its position";
  let description = [{
    `result[t] = input[t] * (1 + beta * log(1 + floor((t + offset) / period)))`

    On queries, it keeps attention sharp in a long context.

    ```mlir
    %s = attn.scale_by_position %q, %seq {beta = 0.1 : f32, period = 8192, offset = 1}
        : <T x 576> -> <T x 576>
    ```

    - C1: the input and the result are `T x n`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$sequence, "float":$beta,
                                 "int64_t":$period, "int64_t":$offset)>];
}
