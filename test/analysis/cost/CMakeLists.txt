fusescope_test(cost fusescope_engine)
