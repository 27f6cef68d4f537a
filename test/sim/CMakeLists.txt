fusescope_test(sim fusescope_engine)
