find_package(CLI11 REQUIRED)
find_package(glfw3 REQUIRED)
find_library(IMGUI_LIBRARY imgui REQUIRED)
find_library(IMPLOT_LIBRARY implot REQUIRED)
find_library(FONTCONFIG_LIBRARY fontconfig REQUIRED)  # It comes with cairo.
find_library(GL_LIBRARY GL REQUIRED)
find_library(EGL_LIBRARY EGL REQUIRED)
find_path(IMGUI_INCLUDE imgui.h REQUIRED)
find_path(FONT_FOLDER SourceCodePro-Medium.ttf PATH_SUFFIXES fonts ../fonts REQUIRED)
find_file(MESA_EGL_VENDOR 50_mesa.json
  PATH_SUFFIXES share/glvnd/egl_vendor.d ../share/glvnd/egl_vendor.d REQUIRED)

fusescope_library(gui
  PUBLIC fusescope_workspace ${IMPLOT_LIBRARY} ${IMGUI_LIBRARY}
  PRIVATE glfw ${FONTCONFIG_LIBRARY} ${GL_LIBRARY} ${EGL_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(fusescope_gui SYSTEM PUBLIC ${IMGUI_INCLUDE})
target_compile_definitions(fusescope_gui
  PRIVATE FUSESCOPE_FONT_FOLDER="${FONT_FOLDER}" FUSESCOPE_MESA_EGL_VENDOR="${MESA_EGL_VENDOR}")

# A program of its own, so that `fusescope` runs on machines without OpenGL.
add_executable(fusescope-window main.cpp)
target_link_libraries(fusescope-window PRIVATE fusescope_gui CLI11::CLI11)
# As for `fusescope`: CLI11 runs once, and is slow to optimize.
target_compile_options(fusescope-window PRIVATE -O0)
add_dependencies(programs fusescope-window)
