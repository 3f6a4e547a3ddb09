# Between our plain types and libibverbs' structs, for the real backend and the simulator's server.
simverbs_library(ibv_structs SOURCES convert.cc PUBLIC simverbs::types)
target_include_directories(simverbs_ibv_structs SYSTEM PUBLIC "$<BUILD_INTERFACE:${SIMVERBS_RDMA_INCLUDE_DIRS}>")
