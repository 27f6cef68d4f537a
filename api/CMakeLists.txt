# libfusescope.so: the engine behind the headers that are installed, and kept in every later release.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fusescope_api SHARED ${sources})
target_link_libraries(fusescope_api PRIVATE fusescope_engine)
target_link_options(fusescope_api PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The loader finds isl and NVRTC through the library's own path. A user's linker need not, and conda's does not.
target_link_options(fusescope_api INTERFACE LINKER:--allow-shlib-undefined)
target_include_directories(fusescope_api PRIVATE ${PROJECT_SOURCE_DIR}
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_definitions(fusescope_api PRIVATE FUSESCOPE_VERSION="${PROJECT_VERSION}")
target_compile_features(fusescope_api INTERFACE cxx_std_17)
set_target_properties(fusescope_api PROPERTIES
  OUTPUT_NAME fusescope EXPORT_NAME fusescope SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_subdirectory(python)
