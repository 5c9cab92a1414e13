// The passes of -O1 and -O2, in the order in which pipelines.cpp first runs them.

class Attn_Pass<string name> : Pass<name, "::mlir::func::FuncOp">;

def FoldScale : Attn_Pass<"attn-fold-scale"> {
  let summary = "Fold a scale into the alpha of a product (-O1)";
  let description = [{
    Moves the factor of an `attn.scale` into the `attn.gemm` or `attn.linear` before it, or else
    into all those after it, looking through views and copies. It also passes back through a sum
    into both terms, and, if positive, through a mask.

    It does not fire when another op needs the unscaled product or the scaled value, when a fused
    bias, norm, SwiGLU or residual is in the way, or when alpha would leave f32's normal range.

    Examples: `test/lit/passes/fold-scale.mlir`.
  }];
}

def RemoveCopies : Attn_Pass<"attn-remove-copies"> {
  let summary = "Remove copies whose consumers can read the producer's strides (-O1)";
  let description = [{
    Replaces an `attn.contiguous` by its input, and updates the views that follow.

    It does not fire when any consumer needs the copy: a reshape that merges dimensions which are
    apart, a kernel that needs a last stride of 1, or the function's result.

    Examples: `test/lit/passes/remove-copies.mlir`.
  }];
  let options = [Option<"reportKept", "report-kept", "bool", "true",
                        "Say why copies stay; off where a later run may yet remove them">];
}

def DropRepeats : Attn_Pass<"attn-drop-repeats"> {
  let summary = "Let a GEMM share each KV head between its query heads (-O1)";
  let description = [{
    Removes an `attn.repeat_heads` that is only the second operand of GEMMs, directly or through
    transposes that keep the heads first.

    Examples: `test/lit/passes/drop-repeats.mlir`.
  }];
}

def ShareRopeTables : Attn_Pass<"attn-share-rope-tables"> {
  let summary = "Compute each distinct RoPE table once (-O1)";
  let description = [{
    Replaces an `attn.rope_table` by an earlier one with the same kind, parameters and width.

    Examples: `test/lit/passes/share-rope-tables.mlir`.
  }];
}

def SinkRowSelection : Attn_Pass<"attn-sink-row-selection"> {
  let summary = "Compute only the rows whose logits are wanted (-O1)";
  let description = [{
    Moves `attn.select_rows` before every op that treats each token alone and whose other rows
    nobody reads. In a transformer those are the output head, and all that follows the last
    layer's attention.

    Examples: `test/lit/passes/sink-row-selection.mlir`.
  }];
}

def AbsorbLatents : Attn_Pass<"attn-absorb-latents"> {
  let summary = "Fuse expanded MLA into one op that can also run absorbed (-O2)";
  let description = [{
    Matches attention whose keys and values one projection expands from a cache's latents, and whose
    scores add those of the shared RoPE key. It splits that projection's matrix into each head's
    `key_up` and `value_up`, and derives `query_down`, which moves the expansion from every key to
    the query. Expects scales folded, and copies and repeats removed.

    It does not fire when the scores have another user, when their two terms differ in alpha, when
    the expansion has anything fused into it, when the query's two parts are not the halves of one
    tensor, when RoPE is not of adjacent pairs, or when the mask is not one kernel's.

    Examples: `test/lit/latent/absorb.test`.
  }];
}

def FuseTiedAttention : Attn_Pass<"attn-fuse-tied-attention"> {
  let summary = "Fuse attention over a window and pooled entries into one op (-O2)";
  let description = [{
    Matches attention whose keys, those of a `tied` layer, are also its values: over a window, or as
    the sum of that and attention over a layer with a stride, each with the other's scores `beside`
    its own.

    It does not fire when scores or probabilities have another user, or when the two terms differ in
    their queries, scale, sinks or cache type. `attn-fuse-attention` then reports what is left.

    Examples: `test/lit/pools/fuse.mlir`.
  }];
}

def FuseAttention : Attn_Pass<"attn-fuse-attention"> {
  let summary = "Fuse GEMM, mask, softmax and GEMM into one attention op (-O2)";
  let description = [{
    Expects scales folded and repeats dropped. The mask's window or selection, a soft cap
    before it and the softmax's sinks become options of the op. The result has tokens first, so the model's copy into that order is left for
    `attn-remove-copies`; a user that needs heads first gets a new copy.

    It does not fire when scores or probabilities have another user, when keys and values are not
    those of one cache, when that is latent, when other queries made the selection, or when the mask
    has positions, or both a window and a selection.

    Examples: `test/lit/passes/fuse-attention.mlir`.
  }];
}

def FuseRope : Attn_Pass<"attn-fuse-rope"> {
  let summary = "Fuse RoPE and per-head norms into the cache write and attention (-O2)";
  let description = [{
    Moves the `attn.rope` of keys into `attn.cache_append` and that of queries into
    `attn.attention`, and then likewise an `attn.rms_norm` before it. For a latent layer, that is
    the norm of the values.

    It does not fire on a value with another user, on a rotation that comes before a norm, on an inverse
    one, or on one whose pairs are not those that a latent layer rotates.

    Examples: `test/lit/passes/fuse-rope.mlir`.
  }];
}

def FuseBias : Attn_Pass<"attn-fuse-bias"> {
  let summary = "Fuse a bias into the projection before it (-O2)";
  let description = [{
    It does not fire when the projection has another user, or already has an epilogue.

    Examples: `test/lit/passes/fuse-bias.mlir`.
  }];
}

def FuseSwiglu : Attn_Pass<"attn-fuse-swiglu"> {
  let summary = "Merge gate and up, and fuse SwiGLU into that projection (-O2)";
  let description = [{
    Rewrites `silu(linear(x, gate)) * linear(x, up)`, or an `attn.gate` of the two, as one
    `attn.linear` with `swiglu`, on the interleaved weights.

    It does not fire when an intermediate has another user, or when the projections could not be
    merged (see `attn-merge-projections`).

    Examples: `test/lit/passes/fuse-swiglu.mlir`.
  }];
}

def MergeProjections : Attn_Pass<"attn-merge-projections"> {
  let summary = "Merge projections of one input, such as Q, K and V (-O2)";
  let description = [{
    Concatenates their weights, and gives each user a slice of the one result.

    It leaves a projection alone when it differs from the others in weight type, having a fixed type,
    importance, alpha, norm or having a bias, when it has SwiGLU or a residual, when its matrix has
    another user and would be stored twice, or when a user cannot read a slice.

    Examples: `test/lit/passes/merge-projections.mlir`.
  }];
}

def FuseNorm : Attn_Pass<"attn-fuse-norm"> {
  let summary = "Fuse an RMS norm into the projection after it (-O2)";
  let description = [{
    It does not fire when the norm has another user, so it runs after projections are merged.

    Examples: `test/lit/passes/fuse-norm.mlir`.
  }];
}

def FuseRecurrence : Attn_Pass<"attn-fuse-recurrence"> {
  let summary = "Fuse SiLU into a convolution, and a norm and a gate into the delta rule (-O2)";
  let description = [{
    It does not fire when the result has another user. The norm comes before the gate, which must be
    a plain SiLU of each value.

    Examples: `test/lit/recurrent/fuse.mlir`.
  }];
}

def FuseResidual : Attn_Pass<"attn-fuse-residual"> {
  let summary = "Fuse an addition into the projection, experts, norm or gate before it (-O2)";
  let description = [{
    It does not fire when that op has another user, or already has a residual.

    Examples: `test/lit/passes/fuse-residual.mlir`.
  }];
}

def SelectKernels : Attn_Pass<"attn-select-kernels"> {
  let summary = "Choose each attention op's kernel for prefill and for decode (every level)";
  let description = [{
    A window selects `swa`, and an indexer's positions `dsa`; MoBA selects `moba` in each phase whose
    `top_k` is not 0, and a sketch `sketch` in each that has a budget; anything else is `dense`.
    The context length plays no part, since it is chosen
    when the plan runs. Attention that is not fused is only reported.

    Examples: `test/lit/passes/select-kernels.mlir`.
  }];
}

def RecordLevel : Pass<"attn-record-level", "::mlir::ModuleOp"> {
  let summary = "Record the optimisation level in the model (every level)";
  let description = [{
    Raises the `opt_level` of `attn.model`. A lower level undoes nothing, so it does not lower it.

    Examples: `test/lit/passes/pipelines.mlir`.
  }];
  let options = [Option<"level", "level", "int", "0", "The level whose passes have run">];
}
