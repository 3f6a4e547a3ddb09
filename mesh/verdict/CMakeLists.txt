# From a table to its suspects, and to a pass or a failure.
simverbs_library(mesh_verdict INTERNAL
  SOURCES
    blame.cc blockage_blame.cc congestion_blame.cc dropouts.cc evidence.cc findings.cc
    hardware_findings.cc load_findings.cc loss_findings.cc losses.cc lossy_flows.cc lossy_parts.cc
    outage_findings.cc receiver_findings.cc suspects.cc switch_blame.cc
    telling_intakes.cc verdict.cc
  PUBLIC simverbs::mesh_table
  PRIVATE simverbs::text absl::strings absl::str_format)
