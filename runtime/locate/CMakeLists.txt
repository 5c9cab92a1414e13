add_library(attnrt_locate STATIC locate.cpp own_folder.cpp)
target_link_libraries(attnrt_locate PUBLIC attnrt_support PRIVATE ${CMAKE_DL_LIBS})
attnc_cold_sources(locate.cpp)
