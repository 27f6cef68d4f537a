fusescope_add_subdirectories(*)
target_include_directories(fusescope_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
