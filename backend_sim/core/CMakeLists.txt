# Others see only internal/. Its folders are on no other target's include path.
simverbs_library(sim_core HOT
  SOURCES
    core.cc
    clock/clock.cc
    cm/addresses.cc cm/connections.cc cm/iwarp.cc cm/messages.cc cm/multicast.cc
    fabric/arbiter.cc fabric/fabric.cc fabric/packet.cc fabric/routes.cc
    hca/address_handles.cc hca/completions.cc hca/dma.cc hca/host.cc hca/host_faults.cc
    hca/memory.cc hca/nic_profiles.cc hca/ownership.cc hca/queue_pairs.cc hca/queue_sizes.cc
    hca/receive_queues.cc hca/report.cc hca/send_queue.cc hca/transitions.cc hca/waits.cc
    transport/inbound.cc transport/lost_waits.cc transport/rc_requester.cc transport/rc_responder.cc
    transport/transports.cc transport/trouble.cc transport/uc.cc transport/ud.cc transport/xrc.cc
  PUBLIC simverbs::sim_types
  PRIVATE simverbs::text)
