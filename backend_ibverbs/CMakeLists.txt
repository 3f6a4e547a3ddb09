simverbs_library(ibverbs
  SOURCES backend.cc connection.cc convert.cc device.cc queues.cc route.cc
  PUBLIC simverbs::api
  PRIVATE PkgConfig::SIMVERBS_RDMA)
