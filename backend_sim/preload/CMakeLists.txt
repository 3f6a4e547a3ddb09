# It needs rdma-core's headers, and calls nothing in its libraries.
add_library(simverbs_preload MODULE
  address_handles.cc async_events.cc call_site.cc cm_waits.cc completion_queues.cc devices.cc
  extended_polling.cc gpu_memory.cc memory.cc newer_calls.cc own_server.cc polling.cc ports.cc
  post_ring.cc posting.cc proxies.cc queue_pairs.cc send_list.cc session.cc shared_receive_queues.cc
  unsupported.cc user_memory.cc work_request_builder.cc
  crashes/children.cc crashes/empty_hook.cc crashes/fatal_signals.cc crashes/notes.cc
  crashes/sanitizers.cc libc/exec.cc
  libc/cm_device.cc libc/descriptors.cc libc/dlopen.cc libc/files.cc libc/interfaces.cc libc/names.cc
  libc/netlink.cc libc/next.cc libc/socket_calls.cc libc/sockets.cc libc/spin_locks.cc
  pinning/losses.cc pinning/memory_calls.cc pinning/pins.cc)
simverbs_configure(simverbs_preload)
simverbs_hide_cxx_runtime(simverbs_preload)
target_link_libraries(simverbs_preload PRIVATE
  simverbs::ibv_structs simverbs::sim_wire simverbs::text Threads::Threads ${CMAKE_DL_LIBS})
# It defines functions of libc, whose headers must then not wrap them.
target_compile_options(simverbs_preload PRIVATE -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks)
target_link_options(simverbs_preload PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,now
  LINKER:-soname,libsimverbs_preload.so LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# A program with an allocator of its own comes before us, and what that gave must go back to it.
target_link_options(simverbs_preload PRIVATE
  LINKER:--export-dynamic-symbol=free LINKER:--export-dynamic-symbol=realloc)
add_dependencies(simverbs_preload simverbs-fabric)
# Instrumented code cannot run while a sanitizer starts, when it calls sigaction and mmap, nor while
# it reports.
set_source_files_properties(crashes/fatal_signals.cc crashes/notes.cc crashes/sanitizers.cc
  libc/dlopen.cc pinning/memory_calls.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-lto")

# What dlopen gives for libibverbs: a library with no code, whose symbols are ours and then the real one's.
add_library(simverbs_verbs_handle MODULE libc/verbs_handle.cc)
target_link_libraries(simverbs_verbs_handle PRIVATE
  -Wl,--no-as-needed $<TARGET_FILE:simverbs_preload> PkgConfig::SIMVERBS_RDMA)
simverbs_hide_cxx_runtime(simverbs_verbs_handle)
add_dependencies(simverbs_verbs_handle simverbs_preload)

# simverbs-run finds them by the same relative path in the build as in an installation.
set_target_properties(simverbs_preload simverbs_verbs_handle PROPERTIES
  UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/lib/simverbs)
if(SIMVERBS_INSTALL)
  install(TARGETS simverbs_preload simverbs_verbs_handle LIBRARY DESTINATION lib/simverbs)
endif()
