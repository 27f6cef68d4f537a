find_package(GTest REQUIRED)
include(GoogleTest)
fusescope_add_subdirectories(* */*)
