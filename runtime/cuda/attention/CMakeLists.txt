attnc_cuda_sources(attend.cpp attention.cpp batch.cpp latent.cpp selection.cpp tied.cpp tile_plan.cpp
                   cache.cu flash.cu indexer.cu merge.cu moba.cu pool.cu queries.cu
                   sketch.cu top_k.cu)
