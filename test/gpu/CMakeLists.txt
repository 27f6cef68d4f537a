fusescope_test(gpu fusescope_workspace)
add_dependencies(test_gpu fusescope)  # The worker is the program itself.

set(FUSESCOPE_TORCH_PYTHON python3 CACHE STRING "A Python that has PyTorch, for the tests of exports")
add_test(NAME gpu.TorchExport
  COMMAND ${FUSESCOPE_TORCH_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/torch_export_test.py $<TARGET_FILE:fusescope>)
add_test(NAME gpu.Replacement
  COMMAND ${FUSESCOPE_TORCH_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/replacement_test.py $<TARGET_FILE:fusescope>)
add_test(NAME gpu.CudaExportRefusals
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/cuda_export_test.py $<TARGET_FILE:fusescope> refusals)
add_test(NAME gpu.CudaExport
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/cuda_export_test.py $<TARGET_FILE:fusescope>
    threads streams unaligned bad_index bad_index_in_a_graph)
set_tests_properties(gpu.TorchExport gpu.Replacement gpu.CudaExportRefusals gpu.CudaExport
  PROPERTIES SKIP_RETURN_CODE 77)

add_test(NAME gpu.OtherMachines
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/machines_test.py $<TARGET_FILE:fusescope> $<TARGET_FILE:stand_in_driver>)
