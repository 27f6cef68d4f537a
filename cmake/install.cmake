# What `cmake --install` and the package hold. The folders are fixed, since the programs and the library find each
# other through them.
include(CMakePackageConfigHelpers)

set(made ${CMAKE_BINARY_DIR}/made)
file(MAKE_DIRECTORY ${made})
add_custom_target(installable ALL)
add_dependencies(installable programs fusescope_api)
add_dependencies(fusescope fusescope_native)  # Python looks for it beside the program.

# Installs what `fusescope ARGN` prints as `name`.
function(fusescope_install_printed name destination)
  add_custom_command(OUTPUT ${made}/${name} COMMAND fusescope ${ARGN} > ${made}/${name} DEPENDS fusescope)
  target_sources(installable PRIVATE ${made}/${name})
  install(FILES ${made}/${name} DESTINATION ${destination})
endfunction()

# The link path leaves out folders within the checkout, such as the environment that ./dev makes.
cmake_path(GET GRAPHVIZ_GVC PARENT_PATH libraries)
set_target_properties(fusescope fusescope-window fusescope_api PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/graphviz;${libraries};${libraries}/graphviz"
  INSTALL_RPATH_USE_LINK_PATH ON
  # Otherwise CMake pads the build's path with empty entries, each of which means the current folder.
  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS fusescope fusescope-window DESTINATION bin)

install(TARGETS fusescope_native DESTINATION lib)
install(TARGETS fusescope_api EXPORT fusescope DESTINATION lib)
install(FILES api/include/fusescope/fusescope.h engine/target/matrix_query.h DESTINATION include/fusescope)
install(EXPORT fusescope NAMESPACE fusescope:: FILE fusescopeConfig.cmake DESTINATION lib/cmake/fusescope)
write_basic_package_version_file(${made}/fusescopeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${made}/fusescopeConfigVersion.cmake DESTINATION lib/cmake/fusescope)

fusescope_install_printed(fusion.schema.json share/fusescope schema)
fusescope_install_printed(fusescope share/bash-completion/completions completion bash)
fusescope_install_printed(_fusescope share/zsh/site-functions completion zsh)
fusescope_install_printed(fusescope.fish share/fish/vendor_completions.d completion fish)

install(FILES assets/fusescope.svg DESTINATION share/icons/hicolor/scalable/apps)
# A desktop's PATH has no conda environment, so the entry needs the prefix, which `--prefix` may still change.
install(CODE "
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
  configure_file([[${PROJECT_SOURCE_DIR}/assets/fusescope.desktop.in]] [[${made}/fusescope.desktop]] @ONLY)")
install(FILES ${made}/fusescope.desktop DESTINATION share/applications)

# Laid out as in the checkout, so that the manual's links and commands hold there too.
install(DIRECTORY docs examples licenses python samples DESTINATION share/fusescope
  REGEX "/(__pycache__|build|[^/]*[.]egg-info)$" EXCLUDE)
install(FILES CHANGELOG.md LICENSE NOTICE.md README.md DESTINATION share/fusescope)
