find_package(nlohmann_json 3.12 REQUIRED)
fusescope_test(cli fusescope_io nlohmann_json::nlohmann_json)
target_compile_definitions(test_cli PRIVATE FUSESCOPE_PROGRAM="$<TARGET_FILE:fusescope>")
add_dependencies(test_cli fusescope)
