# All of simverbs-run but its command line.
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

# The runs and the search.
simverbs_library(harness_runs INTERNAL
  SOURCES
    crashes/crashes.cc crashes/deaths.cc
    processes/ending.cc processes/fabric.cc processes/host_logs.cc processes/janitor.cc
    processes/processes.cc processes/signals.cc processes/supervisor.cc
    request/baseline.cc request/request.cc request/suppressions.cc
    run/aftermath.cc run/comeback.cc run/holdings.cc run/hosts.cc run/restarter.cc run/readiness.cc
    run/ready_command.cc run/run.cc run/run_in_progress.cc run/server_time.cc run/startup.cc
    run/watchdogs.cc
    search/agenda.cc search/call_site_coverage.cc search/evidence.cc search/exploration.cc
    search/fault_choice.cc
    search/fired_faults.cc search/follow_ups.cc search/input.cc search/judge.cc
    search/leftover_files.cc search/norm.cc search/order.cc search/program_runner.cc
    search/replay.cc search/search.cc search/story.cc search/sweep.cc search/workers.cc
    verdict/verdict.cc
  PUBLIC simverbs::output simverbs::sim_search simverbs::sim_server
  PRIVATE simverbs::sim_observe Threads::Threads)
target_compile_definitions(simverbs_harness_runs PRIVATE
  SIMVERBS_PRELOAD="../lib/simverbs/$<TARGET_FILE_NAME:simverbs_preload>")

# What is read before them, and written after.
simverbs_library(harness INTERNAL
  SOURCES
    cluster/cluster.cc cluster/host_entry.cc cluster/yaml_file.cc
    command.cc
    search/report.cc search/shards.cc
    verdict/outage_chart.cc verdict/report.cc verdict/steps.cc
  PUBLIC simverbs::harness_runs
  PRIVATE simverbs::sim_observe nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARIES} ZLIB::ZLIB)
# nlohmann-json is slow to compile, and this runs once.
target_compile_options(simverbs_harness PRIVATE -O0)
