# A failed assertion leaves requests unreleased, for which the engine's destruction would wait.
get_property(all_tests DIRECTORY PROPERTY TESTS)
list(FILTER all_tests INCLUDE REGEX "^engine_")
set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT CMOCKA_TEST_ABORT=1)
