fallow_add_plugin(md plugin.c system.c step.c kernel/choice.c
  dispatcher/keys.c dispatcher/lattice.c dispatcher/plan.c dispatcher/plot.c dispatcher/rounds.c
  dispatcher/start.c dispatcher/xyz_read.c dispatcher/xyz_write.c
  worker/clusters.c worker/field.c worker/sort.c worker/work.c)

# The kernels have one source, compiled for each instruction set. choice.c picks one at run time.
function(md_add_kernel isa)
  add_library(md_${isa} OBJECT kernel/coulomb.c kernel/move.c kernel/near.c kernel/search.c)
  set_target_properties(md_${isa} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_compile_definitions(md_${isa} PRIVATE MD_ISA=${isa})
  target_compile_options(md_${isa} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(md PRIVATE md_${isa})
endfunction()

md_add_kernel(portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  md_add_kernel(avx2 -mavx2 -mfma)
  md_add_kernel(avx512 -mavx512f -mfma)
endif()
