# What the preload library and the server say to each other.
simverbs_library(sim_wire INTERNAL SOURCES socket.cc PUBLIC simverbs::sim_core)
