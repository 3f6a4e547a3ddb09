# The results of a whole cluster, gathered from its lines.
simverbs_library(mesh_table INTERNAL
  SOURCES
    intake.cc load_summary.cc norms.cc run_log.cc table.cc
  PUBLIC simverbs::mesh_lines
  PRIVATE simverbs::text absl::strings absl::str_format absl::time)
