fusescope_test(cuda fusescope_cuda)

add_test(NAME cuda.Architectures
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/architectures_test.py $<TARGET_FILE:fusescope> ${NVRTC_LIBRARY})
