simverbs_library(sim_scheduler INTERNAL SOURCES scheduler.cc PUBLIC simverbs::sim_core)
