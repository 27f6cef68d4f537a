# It runs inside the user's Python, so it links no compiler.
find_path(CUDA_INCLUDE_DIR nvrtc.h REQUIRED)
fusescope_library(launch PUBLIC fusescope_algebra ${CMAKE_DL_LIBS})
target_include_directories(fusescope_launch SYSTEM PUBLIC ${CUDA_INCLUDE_DIR})
