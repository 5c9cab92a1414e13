add_library(attnrt_sampling STATIC sampler.cpp)
