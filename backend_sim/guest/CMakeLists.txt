# Everything here is loaded into the user's programs.
#
# The trap starts before libc and the sanitizers do, and runs in signal handlers. So it uses neither,
# and has no heap.
add_library(simverbs_trap MODULE
  syscalls/clocks.cc syscalls/descriptors.cc syscalls/dispatch.cc syscalls/epolls.cc syscalls/exec.cc
  syscalls/file_times.cc syscalls/futexes.cc syscalls/host.cc syscalls/identity.cc
  syscalls/ip_sockets.cc syscalls/mappings.cc syscalls/names.cc syscalls/open_files.cc
  syscalls/output.cc syscalls/paths.cc syscalls/polls.cc syscalls/proc_files.cc syscalls/processes.cc
  syscalls/random.cc syscalls/signals.cc syscalls/sockets.cc syscalls/table.cc syscalls/timers.cc
  syscalls/transfers.cc syscalls/unix_sockets.cc
  turns/debugger.cc turns/interposed.cc turns/start.cc turns/turns.cc
  x86_64/bytes.cc x86_64/frames.cc x86_64/kernel.cc x86_64/operands.cc x86_64/spins.cc x86_64/vdso.cc)
simverbs_configure(simverbs_trap)
# It takes only headers from these.
target_include_directories(simverbs_trap PRIVATE
  $<TARGET_PROPERTY:simverbs_sim_wire,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(simverbs_trap PRIVATE -O2 -fno-exceptions -fno-rtti -fno-stack-protector
  -fno-sanitize=all -fvisibility=hidden -fvisibility-inlines-hidden -fno-strict-aliasing -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
target_link_options(simverbs_trap PRIVATE -fno-sanitize=all LINKER:-z,initfirst LINKER:-z,now
  -static-libgcc LINKER:-Bsymbolic LINKER:--no-undefined LINKER:--as-needed)
target_link_libraries(simverbs_trap PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(x86_64/bytes.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -fno-builtin)
set_target_properties(simverbs_trap PROPERTIES
  UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
  LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/lib/simverbs)
if(SIMVERBS_INSTALL)
  install(TARGETS simverbs_trap LIBRARY DESTINATION lib/simverbs)
endif()
