add_library(attnc_calibrate STATIC bit_budget.cpp calibrate.cpp cores.cpp gram.cpp lapack.cpp
            layer_walk.cpp matrix_feedback.cpp neuron_choice.cpp neuron_study.cpp passages.cpp
            principal_axes.cpp probes.cpp product_inputs.cpp scratch_file.cpp)
target_link_libraries(attnc_calibrate PUBLIC attnc_weights attnrt attnrt_cpu attnrt_engine
                      PRIVATE ${CMAKE_DL_LIBS})
# At -O2, g++ 12 vectorises only loops of known length.
target_compile_options(attnc_calibrate PRIVATE -ftree-vectorize)
