attnc_cuda_sources(conversions.cu float_gemv.cu products.cpp quantised_gemv.cu routing.cu
                   sparse.cu sparse_ffn.cpp tiled_gemm.cu)
