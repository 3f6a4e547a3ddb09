find_package(Python3 REQUIRED COMPONENTS Interpreter)

# simverbs_test(NAME SOURCES ... LIBRARIES ...) builds a GoogleTest program. Test code is not
# optimised, which is most of its compile time.
function(simverbs_test_program name)
  simverbs_executable(${name} ${ARGN} simverbs::testing GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

function(simverbs_test name)
  simverbs_test_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# Tests with a COST start first, and `tools/dev test` leaves out those with the label `long`.
# A Python test that cannot run here exits with 77, and CTest then says "skipped".
function(simverbs_python_test name module)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m ${module}
           WORKING_DIRECTORY ${simverbs_SOURCE_DIR}/tests)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT "SIMVERBS_BIN=${simverbs_BINARY_DIR}/bin;SIMVERBS_RDMA_LIBRARIES=${SIMVERBS_RDMA_libibverbs_LIBDIR};SIMVERBS_OPTIMISED=$<CONFIG:Release>")
endfunction()

simverbs_test(unit_test
  SOURCES
    verbs_api/gpus_test.cc verbs_api/values_test.cc
    protocol/engine_test.cc protocol/ping_client_test.cc protocol/ping_server_test.cc
    protocol/port_watch_test.cc protocol/test_modes_test.cc protocol/wire_test.cc
    backend_sim/dcqcn_test.cc backend_sim/egress_port_test.cc backend_sim/faults_test.cc
    backend_sim/misuse_test.cc backend_sim/observe_test.cc
    backend_sim/iwarp_test.cc backend_sim/mistakes_test.cc backend_sim/profiles_test.cc
    backend_sim/requester_test.cc backend_sim/responder_test.cc backend_sim/roce_test.cc
    backend_sim/script_test.cc backend_sim/search_test.cc backend_sim/steering_test.cc
    backend_sim/revival_test.cc backend_sim/switches_test.cc
    testing/mocks_test.cc backend_sim/world_test.cc backend_sim/write_order_test.cc
  LIBRARIES simverbs::cuda simverbs::protocol simverbs::sim simverbs::sim_faults simverbs::sim_observe
            simverbs::sim_roce simverbs::text)
simverbs_see_inside(unit_test protocol backend_sim/core backend_sim/world examples)
target_compile_definitions(unit_test PRIVATE
  SIMVERBS_MODEL_PAGE="${simverbs_SOURCE_DIR}/docs/reference/profiles.md"
  SIMVERBS_STORED_CAPTURE="${CMAKE_CURRENT_SOURCE_DIR}/backend_sim/one-ping-softroce.pcap")

# These count the heap, which a sanitizer takes over.
if(NOT SIMVERBS_SANITIZE)
  simverbs_test(heap_test SOURCES protocol/heap_test.cc bench/heap.cc
                LIBRARIES simverbs::protocol simverbs::sim)
endif()

simverbs_test_program(conformance_test
  SOURCES
    conformance/completion_queue_test.cc conformance/connection_test.cc
    conformance/connector_test.cc conformance/udp_port_space_test.cc conformance/unreliable_test.cc
    conformance/datagram_test.cc conformance/differential_test.cc conformance/fixture.cc
    conformance/keys_test.cc conformance/lacks_test.cc
    conformance/queue_pair_test.cc conformance/send_receive_test.cc
    conformance/shared_receive_test.cc conformance/window_test.cc conformance/wired_pair.cc
  LIBRARIES simverbs::cuda simverbs::sim simverbs::sim_faults simverbs::sim_observe simverbs::sim_roce)
simverbs_see_inside(conformance_test backend_sim/world)
if(SIMVERBS_HAVE_IBVERBS)
  target_link_libraries(conformance_test PRIVATE simverbs::ibverbs)
  target_compile_definitions(conformance_test PRIVATE SIMVERBS_HAVE_IBVERBS)
  simverbs_test(ibverbs_test
    SOURCES backend_ibverbs/async_events_test.cc backend_ibverbs/port_files_test.cc
    LIBRARIES simverbs::ibverbs PkgConfig::SIMVERBS_RDMA)
  simverbs_see_inside(ibverbs_test backend_ibverbs)
  add_library(driver_quirks MODULE stacks/driver_quirks.cc)
  simverbs_configure(driver_quirks)
  target_include_directories(driver_quirks SYSTEM PRIVATE ${SIMVERBS_RDMA_INCLUDE_DIRS})
  set_target_properties(driver_quirks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/bin)
endif()
foreach(backend sim sim-ib rxe iwarp)
  add_test(NAME conformance.${backend} COMMAND conformance_test)
  set_tests_properties(conformance.${backend} PROPERTIES ENVIRONMENT SIMVERBS_BACKEND=${backend})
endforeach()

if(SIMVERBS_BUILD_TOOLS)
  file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.faults)
  foreach(scenario ${scenarios})
    cmake_path(GET scenario STEM name)
    add_test(NAME scenario.${name} COMMAND rping --backend=sim --script ${scenario})
  endforeach()
  foreach(name usage runs scripts explore pictures accidents operators gpu_memory switches)
    simverbs_python_test(rping.${name} tools.test_${name})
  endforeach()
  simverbs_python_test(rping.validation tools.test_validation)
  simverbs_test(mesh_test SOURCES mesh/load_plan_test.cc mesh/load_rounds_test.cc
                LIBRARIES simverbs::mesh_node)
  simverbs_see_inside(mesh_test mesh/node)
  foreach(name fair_blame hosts_files merge real_clusters simulated planted_causes)
    simverbs_python_test(mesh.${name} mesh.test_${name})
  endforeach()
  set_tests_properties(mesh.planted_causes PROPERTIES LABELS long COST 100 TIMEOUT 1200)
  # Under a sanitizer, each loaded cluster would take most of a minute.
  if(NOT SIMVERBS_SANITIZE)
    simverbs_python_test(mesh.switched mesh.test_switched)
    simverbs_python_test(mesh.subtle_faults mesh.test_subtle_faults)
    simverbs_python_test(mesh.troubled_load mesh.test_troubled_load)
    set_tests_properties(mesh.switched mesh.subtle_faults
                         PROPERTIES LABELS long COST 100 TIMEOUT 1200)
  endif()
endif()

if(TARGET simverbs-run)
  simverbs_test_program(preload_test
    SOURCES preload/endpoints_test.cc preload/objects_test.cc preload/threads_test.cc
    LIBRARIES PkgConfig::SIMVERBS_RDMA)
  add_test(NAME preload.calls COMMAND simverbs-run --devices 2 -- $<TARGET_FILE:preload_test>)
  foreach(nic generic rxe iwarp)
    add_test(NAME preload.conformance.${nic}
             COMMAND simverbs-run --mtu 1024 --nic ${nic} -- $<TARGET_FILE:conformance_test>)
    set_tests_properties(preload.conformance.${nic} PROPERTIES ENVIRONMENT SIMVERBS_BACKEND=ibverbs
                         COST 50)
  endforeach()
  set_tests_properties(preload.conformance.generic preload.conformance.rxe PROPERTIES LABELS long)
  simverbs_python_test(preload.runner preload.test_runner)
  simverbs_python_test(preload.mesh_threads mesh.test_threads)
  # A sanitized library loads only into programs with the same sanitizer, which also holds on
  # to freed memory.
  if(NOT SIMVERBS_SANITIZE)
    simverbs_test_program(samples SOURCES preload/samples.cc LIBRARIES PkgConfig::SIMVERBS_RDMA ${CMAKE_DL_LIBS})
    add_library(plugin MODULE preload/plugin.c)
    simverbs_configure(plugin)
    target_link_libraries(plugin PRIVATE PkgConfig::SIMVERBS_RDMA)
    add_library(early_library MODULE preload/early_library.c)
    simverbs_configure(early_library)
    set_target_properties(early_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/bin)
    add_library(slow_verbs MODULE mesh/slow_verbs.cc)
    simverbs_configure(slow_verbs)
    target_include_directories(slow_verbs SYSTEM PRIVATE ${SIMVERBS_RDMA_INCLUDE_DIRS})
    set_target_properties(slow_verbs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/bin)
    simverbs_python_test(mesh.slow_verbs mesh.test_slow_verbs)
    target_compile_definitions(samples PRIVATE SIMVERBS_PLUGIN="$<TARGET_FILE:plugin>")
    foreach(name memory_samples misuse_samples paging_samples gpu_samples incast_samples)
      simverbs_test_program(${name} SOURCES preload/${name}.cc LIBRARIES PkgConfig::SIMVERBS_RDMA ${CMAKE_DL_LIBS})
      target_compile_options(${name} PRIVATE -g)
    endforeach()
    target_sources(gpu_samples PRIVATE preload/cuda_samples.cc)
    target_include_directories(gpu_samples PRIVATE ${simverbs_SOURCE_DIR}/backend_sim/guest/cuda)
    simverbs_executable(crasher SOURCES preload/crasher.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    target_compile_options(crasher PRIVATE -O0 -g)
    simverbs_executable(evidence SOURCES preload/evidence.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    target_compile_options(evidence PRIVATE -O0 -g -UNDEBUG)
    simverbs_executable(evidence_in_cxx SOURCES preload/evidence_in_cxx.cc)
    simverbs_python_test(preload.evidence preload.test_evidence)
    simverbs_executable(service SOURCES preload/service.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    target_compile_options(service PRIVATE -O0 -g)
    simverbs_executable(failover SOURCES preload/failover.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    simverbs_executable(unhardened SOURCES preload/hardened.c)
    simverbs_executable(hardened SOURCES preload/hardened.c)
    target_compile_options(hardened PRIVATE -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64)
    simverbs_executable(overflow SOURCES preload/overflow.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    target_compile_options(overflow PRIVATE -fsanitize=address -g)
    target_link_options(overflow PRIVATE -fsanitize=address)
    simverbs_executable(own_allocator SOURCES preload/overflow.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
    target_compile_options(own_allocator PRIVATE -fsanitize=address -g)
    target_link_options(own_allocator PRIVATE -fsanitize=address -rdynamic $<$<C_COMPILER_ID:GNU>:-static-libasan>)
    foreach(end client server)
      simverbs_executable(planted_${end} SOURCES planted/${end}.c planted/link.c LIBRARIES PkgConfig::SIMVERBS_RDMA)
      target_compile_options(planted_${end} PRIVATE -O0)
    endforeach()
    simverbs_executable(planted_race
      SOURCES planted/link.c planted/races/arming.c planted/races/credits.c planted/races/main.c
              planted/races/posting.c planted/races/teardown.c planted/races/two_processes.c
      LIBRARIES PkgConfig::SIMVERBS_RDMA Threads::Threads)
    target_compile_options(planted_race PRIVATE -g -O0)
    simverbs_executable(planted_reported
      SOURCES planted/reported/completions.c planted/reported/dialling.c
              planted/reported/follow_ups.c
              planted/reported/kit_connections.c planted/reported/kit_pair.c
              planted/reported/kit_server.c planted/reported/kit_waits.c planted/reported/main.c
              planted/reported/memory.c planted/reported/posting.c planted/reported/service.c
              planted/reported/start_up.c planted/reported/teardown.c
      LIBRARIES PkgConfig::SIMVERBS_RDMA Threads::Threads)
    target_compile_options(planted_reported PRIVATE -g -O0)
    set_target_properties(planted_race planted_reported PROPERTIES UNITY_BUILD OFF)
    simverbs_python_test(preload.reported planted.test_reported)
    simverbs_python_test(preload.planted planted.test_planted)
    simverbs_python_test(preload.races planted.test_races)
    simverbs_python_test(preload.misuses preload.test_misuses)
    foreach(name search sweep server_search aftermath cluster outages watchdogs processes verdicts libc queues foreign memory paging gpus switches)
      simverbs_python_test(preload.${name} preload.test_${name})
      set_tests_properties(preload.${name} PROPERTIES COST 50)
    endforeach()
    simverbs_python_test(rping.memory tools.test_memory)
    set_tests_properties(preload.planted preload.races preload.search preload.server_search
                         preload.sweep preload.foreign rping.memory
                         PROPERTIES LABELS long COST 100 TIMEOUT 1200)
  endif()
endif()
if(TARGET simverbs-vm)
  simverbs_test(vm_test SOURCES vm/console_test.cc LIBRARIES simverbs::vm simverbs::sim_channel)
  simverbs_see_inside(vm_test vm)
  simverbs_python_test(vm.usage vm.test_usage)
endif()
simverbs_test(scheduler_test
  SOURCES deterministic/engine_test.cc deterministic/schedule_test.cc deterministic/scheduler_test.cc
  LIBRARIES simverbs::sim_search)

if(TARGET simverbs_sim_linux)
  simverbs_test(linux_model_test SOURCES linux_model/network_test.cc linux_model/readiness_test.cc
                LIBRARIES simverbs::sim_linux)
endif()

if(TARGET simverbs_trap)
  simverbs_test(linux_test
    SOURCES deterministic/processes_test.cc deterministic/sockets_test.cc deterministic/threads_test.cc
    LIBRARIES Threads::Threads)
  if(NOT SIMVERBS_SANITIZE)
    simverbs_executable(sandbox SOURCES deterministic/sandbox.c)
    foreach(name subject subject_asan)
      simverbs_executable(${name} SOURCES deterministic/subject.cc LIBRARIES Threads::Threads)
      target_compile_options(${name} PRIVATE -O0 -g)
    endforeach()
    target_compile_options(subject_asan PRIVATE -fsanitize=address)
    target_link_options(subject_asan PRIVATE -fsanitize=address)
    simverbs_executable(subject_static SOURCES deterministic/static_program.c LIBRARIES Threads::Threads)
    target_link_options(subject_static PRIVATE -static)
    simverbs_python_test(deterministic.runs deterministic.test_runs)
    simverbs_python_test(deterministic.escapes deterministic.test_escapes)
    simverbs_python_test(deterministic.files deterministic.test_files)
    simverbs_python_test(deterministic.system_calls deterministic.test_system_calls)
    foreach(name behaviours hosts machine sequences)
      simverbs_python_test(differential.${name} differential.test_${name})
    endforeach()
    # Only root can become another user.
    execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(user EQUAL 0)
      simverbs_python_test(preload.users preload.test_users)
    endif()
    set_tests_properties(deterministic.runs deterministic.escapes PROPERTIES COST 50)
    set_tests_properties(deterministic.escapes PROPERTIES LABELS long)
  endif()
endif()

if(TARGET simverbs_trap AND NOT SIMVERBS_SANITIZE)
  simverbs_test_program(behaviour_test
    SOURCES
      differential/behaviours/epolls_test.cc differential/behaviours/socket_signals_test.cc
      differential/behaviours/files_test.cc differential/behaviours/identity_test.cc
      differential/behaviours/sockets_test.cc differential/behaviours/threads_test.cc
      differential/behaviours/timers_test.cc
    LIBRARIES Threads::Threads)
  simverbs_executable(raw_host SOURCES differential/raw_host.cc)
  simverbs_executable(sequences
    SOURCES
      differential/sequences/addresses.cc differential/sequences/descriptors.cc
      differential/sequences/futexes.cc differential/sequences/main.cc
      differential/sequences/sequence.cc differential/sequences/signals.cc
      differential/sequences/sockets.cc differential/sequences/timers.cc
      differential/sequences/waits.cc
    LIBRARIES absl::strings Threads::Threads)
endif()

simverbs_python_test(docs.links docs.test_links)
if(TARGET simverbs-run AND TARGET simverbs_trap AND NOT SIMVERBS_SANITIZE)
  foreach(name guides search_guide reference)
    simverbs_python_test(docs.${name} docs.test_${name})
  endforeach()
  set_tests_properties(docs.search_guide PROPERTIES LABELS long COST 100 TIMEOUT 1200)
endif()
