# What an installation has besides the programs, and the Debian packages.
#
# Every program is in the component `command`, since `fallow` with no pool runs both daemons itself. The
# components `agent` and `coordinator` make services of them.
set(out ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(OUTPUT fallow.bash _fallow agent.conf coordinator.conf
  COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/manual.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${out}
  DEPENDS manual.py fallow fallow-agentd fallow-coordinator
  COMMENT "Writing man pages, completion and example settings")
add_custom_target(manual ALL DEPENDS fallow.bash)
install(DIRECTORY ${out}/man/ TYPE MAN)
foreach(program fallow fallow-agentd fallow-coordinator)
  install(FILES ${out}/fallow.bash DESTINATION share/bash-completion/completions RENAME ${program})
endforeach()
install(FILES ${out}/_fallow DESTINATION share/zsh/vendor-completions)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

function(add_service role daemon)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${role})
  # `cmake --install --prefix` names the programs' folder only when it runs.
  install(CODE "
    get_filename_component(bin \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
    get_filename_component(unit lib/systemd/system/${daemon}.service ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
    message(STATUS \"Installing: \$ENV{DESTDIR}\${unit}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${daemon}.service.in\" \"\$ENV{DESTDIR}\${unit}\"
      @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${unit}\")")
  foreach(unit ${ARGN})
    install(FILES systemd/${unit} DESTINATION lib/systemd/system)
  endforeach()
  install(FILES systemd/${role}.sysusers DESTINATION lib/sysusers.d RENAME fallow-${role}.conf)
  # For the package alone: a plain installation stays inside its prefix, and overwrites no settings.
  install(FILES ${out}/${role}.conf DESTINATION /etc/fallow EXCLUDE_FROM_ALL)

  string(JOIN " " units ${daemon}.service ${ARGN})
  foreach(file conffiles postinst prerm postrm)
    configure_file(debian/${file}.in ${role}/${file} @ONLY)
    list(APPEND control ${out}/${role}/${file})
  endforeach()
  string(TOUPPER ${role} ROLE)
  set(CPACK_DEBIAN_${ROLE}_PACKAGE_CONTROL_EXTRA ${control} PARENT_SCOPE)
endfunction()

add_service(agent fallow-agentd fallow-guests.service fallow.slice)
add_service(coordinator fallow-coordinator)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The fallow developers <fallow@localhost>" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compute pool of idle Linux desktops")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/debian/revision.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_ALL command agent coordinator)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_COMMAND_PACKAGE_NAME fallow)
set(CPACK_DEBIAN_COMMAND_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_COMMAND_DESCRIPTION
  "The fallow command, which runs jobs on a pool or on this machine, with the\ndaemons' programs, the plugins and their header. It starts no service.")
set(CPACK_DEBIAN_AGENT_DESCRIPTION
  "The service that lends a desktop's idle cores to a pool, once it has been\ngiven a token with `fallow-agentd enrol`.")
set(CPACK_DEBIAN_COORDINATOR_DESCRIPTION
  "The service that keeps a pool's jobs and hands their tasks to its desktops.\nIt listens on port 7411.")
include(CPack)
