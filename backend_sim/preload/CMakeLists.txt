# It needs rdma-core's headers, and calls nothing in its libraries.
add_library(simverbs_preload MODULE
  address_handles.cc async_events.cc cm_connections.cc cm_endpoints.cc cm_events.cc cm_ids.cc
  cm_queues.cc completion_queues.cc destroy.cc devices.cc extended_polling.cc journal.cc memory.cc
  newer_calls.cc ports.cc posting.cc queue_pairs.cc runtime.cc send_list.cc shared_queues.cc unsupported.cc
  user_memory.cc work_request_builder.cc ${simverbs_SOURCE_DIR}/backend_ibverbs/convert.cc)
simverbs_configure(simverbs_preload)
target_include_directories(simverbs_preload SYSTEM PRIVATE ${SIMVERBS_RDMA_INCLUDE_DIRS})
target_link_libraries(simverbs_preload PRIVATE simverbs::sim_hooks Threads::Threads)
target_compile_definitions(simverbs_preload PRIVATE SIMVERBS_VERSION="${PROJECT_VERSION}")
target_link_options(simverbs_preload PRIVATE LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# simverbs-run finds it by the same relative path in the build as in an installation.
set_target_properties(simverbs_preload PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/lib/simverbs)
if(SIMVERBS_INSTALL)
  install(TARGETS simverbs_preload LIBRARY DESTINATION lib/simverbs)
endif()
