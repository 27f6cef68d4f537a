# The layout plug-in is linked in, so that laying out loads nothing at run time.
find_library(GRAPHVIZ_GVC gvc REQUIRED)
find_library(GRAPHVIZ_CGRAPH cgraph REQUIRED)
find_library(GRAPHVIZ_DOT gvplugin_dot_layout PATH_SUFFIXES graphviz REQUIRED)
find_path(GRAPHVIZ_INCLUDE graphviz/gvc.h REQUIRED)
find_library(CAIRO_LIBRARY cairo REQUIRED)
find_library(PNG_LIBRARY png REQUIRED)
find_package(nlohmann_json REQUIRED)

fusescope_library(viz
  PUBLIC fusescope_debug
  PRIVATE ${GRAPHVIZ_DOT} ${GRAPHVIZ_GVC} ${GRAPHVIZ_CGRAPH} ${CAIRO_LIBRARY} ${PNG_LIBRARY}
    nlohmann_json::nlohmann_json)
target_include_directories(fusescope_viz PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(fusescope_viz SYSTEM PRIVATE ${GRAPHVIZ_INCLUDE})
