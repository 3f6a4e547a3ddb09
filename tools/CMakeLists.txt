add_subdirectory(rping)
