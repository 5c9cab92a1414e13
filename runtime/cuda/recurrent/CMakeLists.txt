attnc_cuda_sources(convolution.cu delta_rule.cu)
