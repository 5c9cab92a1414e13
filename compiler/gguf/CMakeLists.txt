add_library(attnc_gguf STATIC architectures.cpp blocks.cpp common_parts.cpp container.cpp model.cpp
            pre_tokenizers.cpp text.cpp translation.cpp views.cpp)
target_link_libraries(attnc_gguf PUBLIC attnc_checkpoint attnc_checkpoint_text
                      PRIVATE attnc_vocabulary attnc_weights)
