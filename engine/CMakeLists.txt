# The engine also goes into the shared library of api/, which exports none of it.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
fusescope_add_subdirectories(*)
target_include_directories(fusescope_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
