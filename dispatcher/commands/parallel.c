#include "dispatcher/commands/parallel.h"

#include <getopt.h>

#include "base/log.h"
#include "wire/format/template.h"

struct refusal {
    const char *what, *advice;
};

/* Each name is between spaces. A long one is given without its inner dashes, which GNU parallel lets people
 * drop. */
static const struct refusal options[] = {
    {" --pipe --spreadstdin --pipepart --roundrobin --round --recstart --recend --regexp --regex "
     "--removerecsep --rrs "
     "--blocksize --block --blocktimeout --bt --cat --fifo --tee --shard --bin --groupby ",
     "Tasks get no stdin. Cut the input with `split`, and give the parts as values: 'COMMAND < {}' ::: "
     "part*"},
    {" -X -m --xargs -n --maxargs -N --maxreplaceargs -L -l --maxlines -s --maxchars -x --exit --showlimits "
     "--maxlinelengthallowed ",
     "A task takes one value of each source. For more, join them first: paste - - | fallow run --colsep "
     "'\\t' COMMAND"},
    {" --bar --eta --progress --totaljobs --total --latestline --ll ",
     "Leave it out: on a terminal, a progress bar with the finish time is always shown."},
    {" -u --ungroup --linebuffer --linebuffered --lb --tmux --tmuxpane --tty -o --opentty -p --interactive ",
     "Leave it out: tasks have no terminal, and each one's output is printed whole when it ends."},
    {" --tag --tagstring --ctag --ctagstring --color --colour --colorfailed --colourfailed --colorfail "
     "--colourfail "
     "--cf -v -t --verbose ",
     "Print the value in the command, as in 'echo {}; COMMAND {}'. --dry-run shows the commands."},
    {" --outputasfiles --files ", "Redirect in the command, as in 'COMMAND {} > {#}.out'."},
    {" -S --sshlogin --sshloginfile --slf --ssh --sshdelay -M --controlmaster --onall --nonall --filterhosts "
     "--filterhost --hgrp --hostgrp --hostgroup --hostgroups ",
     "The pool chooses the machines: join one with `fallow login`, and see them with `fallow agents`."},
    {" --transferfile --transferfiles --tf --transfer --return --trc --cleanup --basefile --bf --rsyncopts ",
     "Files that the command names go with it, and those that it makes come back. Add others with --in "
     "PATH."},
    {" --workdir --wd ",
     "Tasks start in your working folder: change it first, or write 'cd DIR && COMMAND'."},
    {" --tmpdir --tempdir --compress --usecompressprogram --compressprogram --usedecompressprogram "
     "--decompressprogram ",
     "Leave it out: the pool keeps output until it is delivered."},
    {" -a --argfile ", "Name the file after the command: COMMAND :::: FILE"},
    {" --header --csv --skipfirstline ", "Use --params FILE.csv, whose columns are {name} in the command."},
    {" -d --delimiter -E -e --eof --trim -r --norunifempty --filter --shuf --argsep --argfilesep "
     "--linkinputsource "
     "--xapplyinputsource ",
     "Prepare the values with tr, sed, grep or shuf, and pipe them in, one on each line; or use -0."},
    {" -I -i --replace --extensionreplace --er --basenamereplace --bnr --dirnamereplace --dnr "
     "--basenameextensionreplace --bner --seqreplace --parens --rpl --plus --template --tmpl ",
     "Use {} {.} {/} {//} {/.} and {#}. Leave other edits to bash, as in 'v={}; COMMAND \"${v%%.*}\"'."},
    {" --slotreplace --processslotvar ", "Tasks have no slots. Use {#} for a name that is the task's own."},
    {" -q --quote --shellquote --shell_quote ",
     "Leave it out: several words run directly, and values are always quoted."},
    {" --timeout --termseq ", "Use --time-limit T."},
    {" --memfree --memsuspend ", "State what a task needs with --mem SIZE."},
    {" --nice --load --noswap --limit --delay ",
     "Tasks run at idle priority and give way by themselves. -j N bounds how many run at once."},
    {" --numberofcpus --numberofsockets --numberofcores --numberofthreads --usesocketsinsteadofthreads "
     "--usecoresinsteadofthreads --usecpusinsteadofcores ",
     "`fallow agents` lists the cores, and --cores N gives each task several."},
    {" --resumefailed --retryfailed ", "Use --resume, which also runs again what failed."},
    {" --semaphore --semaphoretimeout --st --semaphorename --id --fg --bg --wait ",
     "Use --once for one command, or --detach and later `fallow wait`."},
    {" --sql --sqlmaster --sqlworker --sqlandworker ",
     "The pool is the queue: use --detach, and `fallow status --json`."},
    {" --recordenv --session ", "Pass variables with --env NAME, and put functions in a script."},
    {" -J --profile --shebang --hashbang --embed ", "Write the whole `fallow run` line in a shell script."},
    {" -V --version --minversion ", "Use `fallow --version`."},
    {" --jl ", "Write --joblog."},
    {" --res ", "Write --results or --resume."},
    {" --haltonerror ", "Write --halt."},
    {" --nokeeporder --nok --silent --ctrlc --noctrlc --tollef --bug --shellcompletion -g -B -D -F -H -T -U "
     "-W -Y ",
     "Leave it out."},
};

static const struct refusal replacements[] = {
    {"\\{-?[0-9]*%\\}", "Tasks have no slots. Use {#} for a name that is the task's own."},
    {"(?s)\\{-?[0-9]*=.*?=\\}", "Leave the edit to bash, as in 'v={}; COMMAND \"${v%%.*}\"'."},
    {"\\{-[1-9][0-9]*(\\.|/|//|/\\.)?\\}", "Count values from the first, as in {2}."},
};

void disp_parallel_refuse_option(char **argv)
{
    const char *word = argv[optind - 1];
    g_autofree char *name = optopt ? g_strdup_printf("-%c", optopt) : g_strndup(word, strcspn(word, "="));
    g_autoptr(GString) key = g_string_new(" ");

    for (size_t i = 0; name[i]; i++)
        if (i < 2 || name[i] != '-')
            g_string_append_c(key, name[i]);
    g_string_append_c(key, ' ');
    for (size_t i = 0; optopt < 128 && i < G_N_ELEMENTS(options); i++)
        if (strstr(options[i].what, key->str))
            base_die(BASE_EXIT_USAGE, "%s is not an option here, as it is in GNU parallel.\n%s", name,
                     options[i].advice);
}

void disp_parallel_refuse_replacements(const char *word)
{
    for (size_t i = 0; strchr(word, '{') && strpbrk(word, "%=-") && i < G_N_ELEMENTS(replacements); i++) {
        g_autoptr(GRegex) regex = g_regex_new(replacements[i].what, G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(regex, word, 0, &match))
            base_die(BASE_EXIT_USAGE,
                     "%s is not replaced here, as it is in GNU parallel.\n%s\nFor a brace that is text, "
                     "write " WIRE_BRACE_TEXT ".",
                     g_match_info_fetch(match, 0), replacements[i].advice);
    }
}
