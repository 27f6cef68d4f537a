find_package(nlohmann_json REQUIRED)

# The gallery: each file of samples/ as a string literal, made again whenever one changes.
file(GLOB samples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/samples/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${samples})
set(entries "")
foreach(sample IN LISTS samples)
  cmake_path(GET sample STEM name)
  file(READ ${sample} text)
  string(APPEND entries "{.name = \"${name}\", .text = R\"sample(${text})sample\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/samples.inc CONTENT "@entries@" @ONLY)

fusescope_library(workspace
  PUBLIC fusescope_viz fusescope_engine
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(fusescope_workspace
  PUBLIC ${PROJECT_SOURCE_DIR}/app PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
