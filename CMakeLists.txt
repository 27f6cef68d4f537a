cmake_minimum_required(VERSION 3.28)
project(fusescope VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
# Designated initializers leave members out on purpose. Contraction would change the simulator's rounding.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_link_options(-Wl,--as-needed)

include(cmake/layers.cmake)
include(CTest)
find_package(Threads REQUIRED)

add_custom_target(programs)           # What users run.
add_custom_target(generated_sources)  # What clang-tidy needs before it can parse the sources.

add_subdirectory(engine)
fusescope_add_subdirectories(viz app api)
include(cmake/install.cmake)
if(BUILD_TESTING)
  add_subdirectory(test)
endif()
