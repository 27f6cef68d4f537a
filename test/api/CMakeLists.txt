fusescope_test(api fusescope_api)
target_compile_definitions(test_api PRIVATE STAND_IN_WORKER="$<TARGET_FILE:stand_in_worker>")
add_dependencies(test_api fusescope stand_in_worker)
