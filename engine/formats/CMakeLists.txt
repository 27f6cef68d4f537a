find_package(nlohmann_json 3.12 REQUIRED)
fusescope_library(formats PUBLIC fusescope_autoschedule fusescope_reference PRIVATE nlohmann_json::nlohmann_json)
