#pragma once

/* `fallow-coordinator lend`. `argv` starts at that word. */
int coord_lend_main(int argc, char **argv);
