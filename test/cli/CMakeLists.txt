find_package(nlohmann_json 3.12 REQUIRED)
fusescope_test(cli fusescope_engine nlohmann_json::nlohmann_json)
target_compile_definitions(test_cli PRIVATE FUSESCOPE_PROGRAM="$<TARGET_FILE:fusescope>")
target_compile_definitions(test_cli PRIVATE STAND_IN_WORKER="$<TARGET_FILE:stand_in_worker>")
add_dependencies(test_cli fusescope stand_in_worker)

add_test(NAME cli.Names COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/names_test.py $<TARGET_FILE:fusescope>)
