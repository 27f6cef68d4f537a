fusescope_test(lower fusescope_run)
