add_subdirectory(rping)
if(SIMVERBS_HAVE_IBVERBS)
  add_subdirectory(simverbs-run)
endif()
