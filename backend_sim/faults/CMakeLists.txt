simverbs_library(sim_faults
  SOURCES lines.cc rule.cc rule_injector.cc script.cc
  PUBLIC simverbs::sim_core
  PRIVATE simverbs::text)
