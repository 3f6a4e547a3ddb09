find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

simverbs_executable(simverbs-run
  SOURCES
    aftermath.cc crashes.cc deaths.cc ending.cc fabric.cc janitor.cc main.cc processes.cc
    readiness.cc request.cc run.cc run_in_progress.cc signals.cc steps.cc supervisor.cc
    suppressions.cc verdict.cc
    search/baseline.cc search/exploration.cc search/flags.cc search/holdings.cc search/input.cc
    search/judge.cc search/leftover_files.cc
    search/norm.cc search/order.cc search/program_runner.cc search/replay.cc
    search/report.cc search/search.cc search/shards.cc search/workers.cc
  LIBRARIES simverbs::output simverbs::sim_observe simverbs::sim_search simverbs::sim_server
            CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 and nlohmann-json are slow to compile, and all that is hot is in the libraries.
target_compile_options(simverbs-run PRIVATE -O0)
target_compile_definitions(simverbs-run PRIVATE
  SIMVERBS_PRELOAD="../lib/simverbs/$<TARGET_FILE_NAME:simverbs_preload>")
add_dependencies(simverbs-run simverbs_preload simverbs_verbs_handle simverbs_libcuda)
if(TARGET simverbs_trap)
  add_dependencies(simverbs-run simverbs_trap)
endif()

if(SIMVERBS_INSTALL)
  install(TARGETS simverbs-run RUNTIME DESTINATION bin)
  install(FILES simverbs-run.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
