simverbs_library(sim_search
  SOURCES engine.cc plan.cc shrinker.cc tally.cc
  PUBLIC simverbs::sim_faults simverbs::sim_scheduler)
