find_package(nlohmann_json REQUIRED)

simverbs_library(mesh INTERNAL
  SOURCES
    blame.cc cluster.cc evidence.cc limits.cc line_json.cc node.cc probe.cc rail.cc suspects.cc
    table.cc
  PUBLIC simverbs::protocol
  PRIVATE simverbs::text absl::strings absl::str_format nlohmann_json::nlohmann_json)
