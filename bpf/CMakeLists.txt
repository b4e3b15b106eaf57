# Compiles the probe and wraps it in a skeleton, which agentd includes as "bpf/owner.skel.h".
add_custom_command(
  OUTPUT owner.skel.h
  BYPRODUCTS owner.bpf.o
  COMMAND ${CLANG} -target bpf -mcpu=v3 -O2 -g -Wall $<$<BOOL:${FALLOW_WERROR}>:-Werror>
          -I/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${CMAKE_CURRENT_SOURCE_DIR}/owner.bpf.c -o owner.bpf.o
  COMMAND ${BPFTOOL} gen skeleton owner.bpf.o name owner_bpf > owner.skel.h
  DEPENDS owner.bpf.c owner.h kernel.h
  COMMAND_EXPAND_LISTS)
add_custom_target(probe_skeleton DEPENDS owner.skel.h)

add_library(probe INTERFACE)
add_dependencies(probe probe_skeleton)
target_link_libraries(probe INTERFACE PkgConfig::BPF)
