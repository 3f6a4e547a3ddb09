simverbs_library(sim HOT
  SOURCES
    search/last_words.cc search/scenario_runner.cc search/search.cc search/trial.cc
    device_regions.cc modelled_gpu.cc sim_backend.cc sim_connection.cc sim_device.cc sim_queues.cc
    simulation.cc task_names.cc world.cc
  PUBLIC simverbs::api simverbs::sim_types
  PRIVATE simverbs::cuda simverbs::sim_faults simverbs::sim_observe simverbs::sim_search simverbs::text
          Threads::Threads)
