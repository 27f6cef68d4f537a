foreach(part Pages Commands CommandsThatCannotRunHere)
  add_test(NAME manual.${part}
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py $<TARGET_FILE:fusescope> ${part})
endforeach()
set_tests_properties(manual.CommandsThatCannotRunHere PROPERTIES SKIP_RETURN_CODE 77)
