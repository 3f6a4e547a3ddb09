simverbs_library(sim_observe
  SOURCES auditor.cc frames.cc load_charts.cc mad.cc misuse_log.cc pcap.cc timeline.cc trace.cc
  PUBLIC simverbs::sim_core
  PRIVATE simverbs::sim_faults simverbs::text ZLIB::ZLIB)
