cmake_minimum_required(VERSION 3.20)
project(center_rows CXX)

find_package(fusescope 0.1 REQUIRED)

add_executable(center_rows center_rows.cpp)
target_link_libraries(center_rows PRIVATE fusescope::fusescope)
