simverbs_library(ibverbs
  SOURCES
    async_events.cc backend.cc blocking_call.cc connection.cc device.cc device_files.cc
    device_list.cc gpu_paths.cc interfaces.cc listener.cc port_files.cc queues.cc route.cc
  PUBLIC simverbs::api
  PRIVATE simverbs::cuda simverbs::ibv_structs PkgConfig::SIMVERBS_RDMA Threads::Threads)
# Wide loads of structs that were just written a field at a time stall the processor.
target_compile_options(simverbs_ibverbs PRIVATE -fno-tree-slp-vectorize)
