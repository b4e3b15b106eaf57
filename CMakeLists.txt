cmake_minimum_required(VERSION 3.25)
project(fallow VERSION 0.1.0 LANGUAGES C)

option(FALLOW_WERROR "Treat compiler warnings as errors" OFF)
option(FALLOW_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FALLOW_TESTS "Build the tests and the benchmark's helpers" ON)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Libraries.cmake)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME command)
foreach(folder base sched-core map sim bpf wire view tasks coordinator agentd dispatcher packaging)
  add_subdirectory(${folder})
endforeach()

if(FALLOW_TESTS)
  enable_testing()
  pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(PROGRAMS examples/with-dmtcp DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
