// The passes that every level ends with.

def LowerToPlan : Pass<"lower-to-plan", "::mlir::ModuleOp"> {
  let summary = "Turns the model's step into a program of kernel launches";
  let description = [{
    Runs after the optimising passes, on IR of any level, and adds no copy of its own.

    - Each op that computes becomes one launch, with a name of its own such as
      `layers.3.mlp.down_proj`. Weight expressions move into the program unchanged.
    - A chain of transposes, reshapes and slices becomes one `plan.view`, or none if it leaves the
      buffer as it was.
    - `attn.contiguous` and `attn.repeat_heads` become `plan.copy`.
    - A launch gets the layer that its weight states, or else that of the latest op that it reads.
    - Attention keeps the kernels that `attn-select-kernels` chose, which must have run.
    - What the logits do not depend on is dropped, cache layers included.
    - The program is `ragged` if tokens meet only in `plan.attention`.

    Examples: `test/lit/plan/lower-to-plan.mlir`.
  }];
  let dependentDialects = ["::attnc::plan::PlanDialect"];
}

def AssignBuffers : Pass<"assign-buffers", "::attnc::plan::ProgramOp"> {
  let summary = "Puts buffers of disjoint lifetimes in the same slots";
  let description = [{
    A buffer lives from the launch that writes it to the last that reads it or a view of it. Buffers
    are placed largest first, as measured in a long prefill step; sizes themselves stay symbolic. A
    buffer takes a free slot that is large enough in every step if there is one, and else grows one.

    A `plan.linear` or `plan.experts` writes over its residual when it is that buffer's last reader,
    reads it in the result's own layout, and takes its input from elsewhere. A fused model's residual
    stream thus stays in one slot. Slots from an earlier run are replaced.

    Examples: `test/lit/plan/assign-buffers.mlir`.
  }];
  let options = [
    Option<"reuse", "reuse", "bool", "true",
           "Share slots. Without it each buffer has its own, as a baseline">
  ];
}

def CheckBuffers : Pass<"check-buffers", "::attnc::plan::ProgramOp"> {
  let summary = "Checks that no launch destroys a buffer that is still needed";
  let description = [{
    Replays the program, tracking what each slot holds; it shares no analysis with `assign-buffers`.
    It fails if a buffer has no slot or may not fit it, if a buffer is read after another has taken
    its slot, or if a launch writes to the slot of an input other than a residual in the result's own
    layout. It runs in every compilation.

    Examples: `test/lit/plan/check-buffers.mlir`.
  }];
}
