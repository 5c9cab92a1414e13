// Mixtures of experts.

def Attn_RouteOp : Attn_KernelOp<"route", "Route", 20,
    [Input<"logits", 0>, Vector<"bias", 1, "rowLength(*k.logits)", "bias">,
     Input<"chosen", 9, "chosen">, Vector<"gains", 10, "rowLength(*k.logits)", "gains">,
     Setting<"routing", Attn_RoutingAttr>,
     Computed<Choice<"score", 2, Attn_ExpertScore>, "op.getRouting().getScore()">,
     Computed<Count<"groups", 3, initial = "1">, "op.getRouting().getGroups()">,
     Computed<Count<"kept_groups", 4, initial = "1">, "op.getRouting().getKeptGroups()">,
     Computed<Choice<"group_score", 5, GroupScore>, "op.getRouting().getGroupTop() - 1">,
     Computed<Flag<"normalise", 6>, "op.getRouting().getNormalise()">,
     OptionalFactor<"scale", 7>, Out<8>],
    [TokenWise]> {
  let summary = "Chooses each token's experts from the router's logits";
  let description = [{
    `result[t, 0]` is the indices of the experts that `routing` chooses, ascending. `result[t, 1]`
    is their weights: `scale * p`, divided by the sum of the chosen `p` if it normalises, and times
    each one's entry of `gains`. `bias` changes how experts rank, but not their weights.

    With `chosen`, nothing is ranked: those are the indices, in their order, clamped to the experts.

    ```mlir
    %r = attn.route %logits bias(%b : !attn.weight<256>) {scale = 2.5 : f32, routing =
        #attn.routing<score = sigmoid, groups = 8, kept_groups = 4, group_top = 2, normalise = true>}
        : <T x 256> -> <T x 2 x 8>
    ```

    - C1: the logits are `rows x experts`, with `T` or `R` rows, and `bias` and `gains` have `experts`
      values.
    - C2: the result is `rows x 2 x active`, and `chosen` is `rows x active`.
    - C3: the groups divide the experts, and each has at least `group_top`.
    - C4: the kept groups have at least `active` experts.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$logits, "::mlir::Value":$bias,
                                 "RoutingAttr":$routing, "int64_t":$active, "float":$scale)>];
}

def Attn_ExpertsOp : Attn_KernelOp<"experts", "Experts", 21,
    [Input<"input", 0>, Input<"routes", 1>, Stack<"gate_up", 2>, Stack<"down", 3>,
     Vector<"gate_up_bias", 6, "k.gateUp.count * k.gateUp.first.rows", "gate_up_bias">,
     Vector<"down_bias", 7, "k.down.count * k.down.first.rows", "down_bias">, Residual<4>,
     Flag<"weighs_input", 8>] # GatingFields<9, 13>.fields #
        PartFields<"first_expert", "all_experts", 14>.fields # [Out<5>],
    [TokenWise, NamedByWeight, Routed]> {
  let summary = "Runs each token through the feed-forward networks that were chosen for it";
  let description = [{
    With `e = routes[t, 0, i]` and `w = routes[t, 1, i]`, and `swiglu` and its settings as in
    `attn.linear`:

    ```
    expert(x) = down[e] * swiglu(gate_up[e] * x + gate_up_bias[e]) + down_bias[e]
    result[t] = residual[t] + sum over i of w * expert(input[t])
    result[t] = residual[t] + sum over i of expert(w * input[t])      with `weighs_input`
    ```

    The terms are added in order. Indices may repeat, and are clamped to the stack, a NaN to 0.
    With `all_experts`, the stacks have only those from `first_expert` on. Indices are then clamped
    to all, and the other experts add nothing.

    ```mlir
    %y = attn.experts %x, %r, %gate_up, %down
        : <T x 2048>, <T x 2 x 6>, <64 x 2816 x 2048, q4>, <64 x 2048 x 1408, q4> -> <T x 2048>
    ```

    - C1: the input is `rows x n`, with `T` or `R` rows, and the routes are `rows x 2 x active`.
    - C2: `down` is `experts x n x m`, and `gate_up` is `experts x (2 * roundUp(m, 16)) x n`.
    - C3: the result and `residual` have the input's shape.
    - C4: a bias has the shape of its stack, with one column.
    - C5: `first_expert` comes with `all_experts`, and the stacks' experts lie within those.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$routes,
                                 "::mlir::Value":$gateUp, "::mlir::Value":$down)>];
}
