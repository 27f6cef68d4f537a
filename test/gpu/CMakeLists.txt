fusescope_test(gpu fusescope_run fusescope_io)
add_dependencies(test_gpu fusescope)  # The worker is the program itself.
