find_package(nlohmann_json REQUIRED)
add_subdirectory(hosts)

simverbs_library(mesh INTERNAL
  SOURCES
    blame.cc cluster.cc counters.cc evidence.cc findings.cc hardware_findings.cc limits.cc
    line_reader.cc line_writer.cc load_findings.cc load_plan.cc load_rounds.cc load_summary.cc
    nic_info.cc node.cc node_state.cc probe.cc rail.cc rail_load.cc rail_server.cc roll_call.cc
    suspects.cc switch_blame.cc table.cc
  PUBLIC simverbs::mesh_hosts simverbs::protocol
  PRIVATE simverbs::text absl::strings absl::str_format absl::time nlohmann_json::nlohmann_json)
