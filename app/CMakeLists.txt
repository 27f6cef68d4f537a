fusescope_add_subdirectories(*)
