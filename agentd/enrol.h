/* `fallow-agentd enrol`: hands a token to the machine's service, and starts that. */
#pragma once

int agent_enrol_main(int argc, char **argv);
