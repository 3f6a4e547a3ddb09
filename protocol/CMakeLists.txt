simverbs_library(protocol HOT
  SOURCES
    bandwidth.cc counter_table.cc
    diagnosis.cc engine.cc fast_register.cc gpus.cc histogram.cc link.cc machine.cc
    ping_client.cc ping_server.cc port_watch.cc read_latency.cc report.cc session.cc session_memory.cc
    session_setup.cc setup_diagnosis.cc test_machine.cc wire.cc write_latency.cc
  PUBLIC simverbs::api
  PRIVATE absl::strings absl::str_format)
