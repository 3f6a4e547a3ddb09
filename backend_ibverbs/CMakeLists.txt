simverbs_library(ibverbs
  SOURCES backend.cc connection.cc convert.cc device.cc queues.cc route.cc
  PUBLIC simverbs::api
  PRIVATE PkgConfig::SIMVERBS_RDMA)
# Wide loads of structs that were just written a field at a time stall the processor.
target_compile_options(simverbs_ibverbs PRIVATE -fno-tree-slp-vectorize)
