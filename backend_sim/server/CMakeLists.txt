simverbs_library(sim_server INTERNAL
  SOURCES
    findings.cc kernel.cc remote_memory.cc server.cc symbols.cc sysfs.cc ucma.cc ucma_commands.cc
    uverbs.cc uverbs_queues.cc
  PUBLIC simverbs::sim_wire
  PRIVATE simverbs::ibv_structs simverbs::sim_faults simverbs::sim_observe simverbs::text)
