# One node's probes, servers and load rounds.
simverbs_library(mesh_node INTERNAL
  SOURCES
    load_plan.cc load_rounds.cc nic_info.cc node.cc node_state.cc node_threads.cc ping_phase.cc
    probe.cc rail.cc rail_load.cc rail_server.cc recheck.cc retests.cc standstill_watch.cc
    start_agreement.cc
  PUBLIC simverbs::mesh_lines
  PRIVATE simverbs::text absl::strings absl::str_format Threads::Threads)
