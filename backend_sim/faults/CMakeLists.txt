simverbs_library(sim_faults
  SOURCES catalogue.cc filter.cc lines.cc places.cc rule.cc rule_injector.cc script.cc violation.cc
  PUBLIC simverbs::sim_core
  PRIVATE simverbs::text)
