/* `fallow-coordinator invite`: asks the running coordinator for a token, and prints it. */
#pragma once

/* `argv` starts at "invite". Returns the exit status. */
int coord_invite_main(int argc, char **argv);
