attnc_cuda_sources(gemm.cpp inspect.cu rowwise.cu streams.cu)
