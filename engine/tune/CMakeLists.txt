find_package(nlohmann_json 3.12 REQUIRED)
fusescope_library(tune PUBLIC fusescope_autoschedule fusescope_driver PRIVATE nlohmann_json::nlohmann_json)
