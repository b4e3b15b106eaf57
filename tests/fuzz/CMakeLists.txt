# `fuzz` is the short run of ctest. `fuzz_guided` has the same targets under libFuzzer; see scripts/fuzz.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(parsers
  estimate/log.c forecast/moment.c forecast/trace.c map/hosts.c map/input.c plugin/record.c simulate/job.c
  submit/elf.c submit/params.c submit/programs.c submit/range.c submit/sources.c)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/dispatcher/)

add_library(fuzz_targets OBJECT files.c harness.c messages.c pieces.c stored.c words.c ${parsers}
  ../../tasks/md/dispatcher/keys.c ../../tasks/md/dispatcher/xyz_read.c)
target_link_libraries(fuzz_targets PUBLIC base_config base_table disp_deliver map sched_core sim wire PkgConfig::ELF)

add_executable(fuzz driver.c)
target_link_libraries(fuzz PRIVATE fuzz_targets)
add_test(NAME fuzz COMMAND fuzz)
set_tests_properties(fuzz PROPERTIES TIMEOUT 300)

if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
  add_executable(fuzz_guided)
  target_link_libraries(fuzz_guided PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
