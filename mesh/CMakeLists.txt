find_package(nlohmann_json REQUIRED)

simverbs_library(mesh INTERNAL
  SOURCES
    blame.cc cells.cc cluster.cc counters.cc evidence.cc findings.cc hardware_findings.cc
    hosts_file.cc limits.cc line_reader.cc line_writer.cc load_findings.cc load_plan.cc
    load_rounds.cc load_summary.cc nic_info.cc node.cc probe.cc rail.cc roll_call.cc rows.cc
    suspects.cc switch_blame.cc table.cc topology_conf.cc
  PUBLIC simverbs::protocol
  PRIVATE simverbs::text absl::strings absl::str_format absl::time nlohmann_json::nlohmann_json)
