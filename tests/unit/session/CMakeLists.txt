shim_unit_test(session shim_session)
target_sources(session_test PRIVATE scripted_kernel.c)
# Each case is thousands of events.
set_tests_properties(session PROPERTIES ENVIRONMENT "RC_PARAMS=seed=2015 max_success=20")
