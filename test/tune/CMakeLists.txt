fusescope_test(tune fusescope_engine)
