/* What GNU parallel has and `fallow run` lacks. Each ends the process, saying what to do instead. */
#pragma once

/* Returns if the option that getopt has just rejected is none of them. */
void disp_parallel_refuse_option(char **argv);

/* Returns if the word holds no such replacement string. */
void disp_parallel_refuse_replacements(const char *word);
