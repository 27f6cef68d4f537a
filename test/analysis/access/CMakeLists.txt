find_package(nlohmann_json 3.12 REQUIRED)
fusescope_test(access fusescope_engine fusescope_fuzz nlohmann_json::nlohmann_json)
