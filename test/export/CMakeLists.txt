fusescope_test(export fusescope_engine)
target_compile_definitions(test_export PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}")

add_test(NAME export.Architectures
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/architectures_test.py $<TARGET_FILE:fusescope> ${NVRTC_LIBRARY})
