attnc_cuda_sources(gemm.cpp inspect.cu pick.cu rowwise.cu streams.cu)
