/* What `fallow` asks of fallow-jsdl, and gets back:
 *
 *     fallow-jsdl FILE here|pool [PATH...]
 *
 * The PATHs are templates of what every task shares with the working folder. It prints one serialised
 * GVariant, or says what is wrong and exits with BASE_EXIT_USAGE. */
#pragma once

#define JSDL_HERE "here"
#define JSDL_POOL "pool"

/* A template for bash; the variable that it needs, or ""; templates of inputs; the architecture, or "";
 * ranks; cores; memory and disk in bytes; the time limit in seconds; and for each axis its number of columns,
 * its number of values, and their columns, each ended by NUL. A number is 0 where the document is silent. */
#define JSDL_ANSWER_TYPE "(ssassuuttda(uuay))"

/* The function of task.bash that the program follows. */
#define JSDL_LAUNCH "jsdl_launch"

/* A document that takes more CPU time to read ends fallow-jsdl with SIGXCPU. */
#define JSDL_MAX_CPU_S 10
