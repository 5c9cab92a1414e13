attnc_tablegen(AttnDialect.td dialect.h.inc -gen-dialect-decls -dialect=attn)
attnc_tablegen(AttnDialect.td dialect.cpp.inc -gen-dialect-defs -dialect=attn)
attnc_tablegen(AttnDialect.td enums.h.inc -gen-enum-decls)
attnc_tablegen(AttnDialect.td enums.cpp.inc -gen-enum-defs)
attnc_tablegen(AttnDialect.td attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=attn)
attnc_tablegen(AttnDialect.td attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=attn)
attnc_tablegen(AttnDialect.td types.h.inc -gen-typedef-decls -typedefs-dialect=attn)
attnc_tablegen(AttnDialect.td types.cpp.inc -gen-typedef-defs -typedefs-dialect=attn)
attnc_tablegen(KernelTraits.td traits.h.inc -gen-op-interface-decls)
attnc_tablegen(KernelTraits.td traits.cpp.inc -gen-op-interface-defs)
attnc_tablegen(AttnOps.td ops.h.inc -gen-op-decls)
attnc_tablegen(AttnOps.td ops.cpp.inc -gen-op-defs)

attnc_add_mlir_library(attnc_attn_dialect
  SOURCES
    attention_ops.cpp
    cache_ops.cpp
    dialect.cpp
    expert_ops.cpp
    extent.cpp
    latent_ops.cpp
    math_ops.cpp
    model_op.cpp
    names.cpp
    ops.cpp
    pool_ops.cpp
    rank_ops.cpp
    recurrent_ops.cpp
    rope.cpp
    sparse_ops.cpp
    stream_ops.cpp
    view_ops.cpp
    weight_ops.cpp
  LIBRARIES MLIRFuncDialect MLIRSideEffectInterfaces)
