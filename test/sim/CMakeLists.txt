fusescope_test(sim fusescope_run)
