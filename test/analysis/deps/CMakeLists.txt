find_package(nlohmann_json 3.12 REQUIRED)
fusescope_test(deps fusescope_engine fusescope_viz nlohmann_json::nlohmann_json)
