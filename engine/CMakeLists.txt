# The engine also goes into the shared library of api/, which exports none of it.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
fusescope_add_subdirectories(*)
target_include_directories(fusescope_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# All of it, for the programs, the library and the tests that cross its layers.
add_library(fusescope_engine INTERFACE)
target_link_libraries(fusescope_engine INTERFACE fusescope_debug fusescope_export fusescope_formats fusescope_model
  fusescope_tune)
