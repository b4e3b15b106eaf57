# task.bash becomes a C string.
file(READ task.bash script HEX)
string(REGEX REPLACE "(..)" "0x\\1," script "${script}")
file(CONFIGURE OUTPUT task.bash.inc CONTENT "${script}0\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS task.bash)

add_executable(fallow-jsdl application.c document.c functions.c line.c main.c resources.c staging.c sweep.c text.c)
target_link_libraries(fallow-jsdl PRIVATE wire PkgConfig::XML m)
install(TARGETS fallow-jsdl)
