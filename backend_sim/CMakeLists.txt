simverbs_library(sim_core
  SOURCES
    core/cm_addresses.cc core/cm_connections.cc core/cm_messages.cc core/completions.cc core/core.cc
    core/datagram.cc core/dma.cc core/fabric.cc core/memory.cc core/mishaps.cc core/packet.cc
    core/post_send.cc core/queue_pairs.cc core/receive_queues.cc core/requester.cc
    core/responder.cc core/routes.cc core/transitions.cc core/turns.cc
  PUBLIC simverbs::types)

# What attaches to the core's hooks.
simverbs_library(sim_hooks
  SOURCES
    faults/lines.cc faults/rule.cc faults/rule_injector.cc faults/script.cc faults/words.cc
    observe/auditor.cc observe/frames.cc observe/mad.cc observe/misuse_log.cc observe/pcap.cc
    observe/timeline.cc observe/trace.cc
  PUBLIC simverbs::sim_core
  PRIVATE ZLIB::ZLIB)

simverbs_library(sim HOT
  SOURCES
    search/catalogue.cc search/search.cc search/trial.cc
    sim_backend.cc sim_connection.cc sim_device.cc simulation.cc world.cc
  PUBLIC simverbs::api simverbs::sim_hooks
  PRIVATE Threads::Threads)

if(SIMVERBS_HAVE_IBVERBS AND SIMVERBS_BUILD_TOOLS)
  add_subdirectory(preload)
endif()
