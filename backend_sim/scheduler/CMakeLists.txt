simverbs_library(sim_scheduler
  SOURCES schedule.cc scheduler.cc strategies.cc switch_keeper.cc
  PUBLIC simverbs::sim_core
  PRIVATE simverbs::text)
