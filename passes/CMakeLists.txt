attnc_tablegen(Passes.td passes.h.inc -gen-pass-decls -name Attnc)
attnc_generate(lower_kernel.cpp.inc -gen-lowering)

attnc_add_mlir_library(attnc_passes
  SOURCES
    absorb_latents.cpp
    assign_buffers.cpp
    attention_pattern.cpp
    check_buffers.cpp
    drop_repeats.cpp
    fold_scale.cpp
    fuse_attention.cpp
    fuse_bias.cpp
    fuse_norm.cpp
    fuse_recurrence.cpp
    fuse_residual.cpp
    fuse_rope.cpp
    fuse_swiglu.cpp
    fuse_tied_attention.cpp
    lower_to_plan.cpp
    lowering.cpp
    merge_projections.cpp
    pipelines.cpp
    predict_neurons.cpp
    quantise_weights.cpp
    record_level.cpp
    registry.cpp
    remarks.cpp
    remove_copies.cpp
    rewriting.cpp
    select_kernels.cpp
    share_rope_tables.cpp
    shard/columns.cpp
    shard/demand.cpp
    shard/division.cpp
    shard/partial_sums.cpp
    shard/shard.cpp
    sink_row_selection.cpp
    skip_neurons.cpp
    weight_roles.cpp
  LIBRARIES attnc_dialects MLIRPass MLIRTransforms)
