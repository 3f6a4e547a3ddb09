simverbs_library(cuda SOURCES driver.cc gpus.cc PUBLIC simverbs::api PRIVATE absl::strings ${CMAKE_DL_LIBS})
