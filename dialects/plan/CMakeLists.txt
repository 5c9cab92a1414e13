attnc_tablegen(PlanOps.td dialect.h.inc -gen-dialect-decls -dialect=plan)
attnc_tablegen(PlanOps.td dialect.cpp.inc -gen-dialect-defs -dialect=plan)
attnc_tablegen(PlanOps.td attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=plan)
attnc_tablegen(PlanOps.td attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=plan)
attnc_tablegen(PlanOps.td types.h.inc -gen-typedef-decls -typedefs-dialect=plan)
attnc_tablegen(PlanOps.td types.cpp.inc -gen-typedef-defs -typedefs-dialect=plan)
attnc_tablegen(PlanDialect.td interfaces.h.inc -gen-op-interface-decls)
attnc_tablegen(PlanDialect.td interfaces.cpp.inc -gen-op-interface-defs)
attnc_tablegen(PlanOps.td ops.h.inc -gen-op-decls -op-include-regex=^plan)
attnc_tablegen(PlanOps.td ops.cpp.inc -gen-op-defs -op-include-regex=^plan)

attnc_add_mlir_library(attnc_plan_dialect
  SOURCES dialect.cpp program.cpp
  LIBRARIES attnc_attn_dialect)
