#include "dispatcher/top/terminal.h"

#include <curses.h>
#include <locale.h>
#include <wchar.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

#define KEYS "Up/Down select   Tab next pane   h hold or release   c cancel   q quit"
#define ESCAPE 27
/* The summary, the keys, and for each pane a gap and a heading. */
#define FIXED_LINES (2 + 2 * DISP_TOP_N_PANES)

void disp_top_terminal_open(void)
{
    setlocale(LC_CTYPE, "");
    if (!newterm(NULL, stdout, stdin))
        base_die(BASE_EXIT_USAGE, "this kind of terminal is unknown.\nSet TERM, or use `fallow top --once`.");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(50);
}

void disp_top_terminal_close(void)
{
    endwin();
}

/* ---- Drawing */

static void draw_line(int y, attr_t style, const char *text)
{
    attrset(style);
    mvhline(y, 0, ' ' | style, COLS);
    for (int x = 0; *text; text = g_utf8_next_char(text)) {
        wchar_t letter = (wchar_t)g_utf8_get_char(text);
        int width = wcwidth(letter);
        if ((x += width < 0 ? 1 : width) > COLS)
            break;
        addnwstr(width < 0 ? L"?" : &letter, 1);
    }
}

static int count_rows(const struct disp_top_view *view, enum disp_top_pane pane)
{
    return (int)g_strv_length(view->panes[pane]) - 1;
}

/* Lines go round the panes that have rows to show; the one in focus gets two a turn. */
static void share_lines(const struct disp_top_terminal *terminal, int heights[DISP_TOP_N_PANES])
{
    int left = LINES - FIXED_LINES;

    for (int turn = 0; turn < LINES; turn++) {
        for (enum disp_top_pane pane = 0; pane < DISP_TOP_N_PANES; pane++) {
            int more = MIN(MIN(pane == terminal->focus ? 2 : 1, left),
                           count_rows(terminal->view, pane) - heights[pane]);
            heights[pane] += MAX(more, 0);
            left -= MAX(more, 0);
        }
    }
}

/* The selection stays with its job when the list changes. -1 if there are none. */
static int selected_row(struct disp_top_terminal *terminal)
{
    const GArray *jobs = terminal->view->jobs;

    for (guint i = 0; i < jobs->len; i++)
        if (g_array_index(jobs, msg_JobStatus, i).id == terminal->selected_job)
            return (int)i;
    terminal->selected_job = jobs->len ? g_array_index(jobs, msg_JobStatus, 0).id : 0;
    return jobs->len ? 0 : -1;
}

void disp_top_terminal_draw(struct disp_top_terminal *terminal)
{
    const struct disp_top_view *view = terminal->view;
    int heights[DISP_TOP_N_PANES] = {0}, y = 1;

    if (!view->summary)
        return;
    erase();
    share_lines(terminal, heights);
    draw_line(0, A_BOLD, view->summary);
    for (enum disp_top_pane pane = 0; pane < DISP_TOP_N_PANES; pane++) {
        int *first = &terminal->first_rows[pane],
            selected = pane == DISP_TOP_JOBS ? selected_row(terminal) : -1;
        if (selected >= 0)
            *first = CLAMP(*first, selected - heights[pane] + 1, selected);
        *first = CLAMP(*first, 0, count_rows(view, pane) - heights[pane]);
        draw_line(++y, pane == terminal->focus ? A_REVERSE | A_BOLD : A_UNDERLINE, view->panes[pane][0]);
        for (int row = *first; row < *first + heights[pane]; row++)
            draw_line(++y, row == selected ? A_REVERSE : A_NORMAL, view->panes[pane][1 + row]);
        y++;
    }
    draw_line(LINES - 1, terminal->notice ? A_BOLD : A_DIM, terminal->notice ? terminal->notice : KEYS);
    refresh();
}

void disp_top_terminal_tell(struct disp_top_terminal *terminal, char *notice)
{
    g_free(terminal->notice);
    terminal->notice = notice;
}

/* ---- Keys */

/* The command has the rules, and says what came of it. */
static void run_command(struct disp_top_terminal *terminal, const char *command, uint64_t job)
{
    g_autofree char *program = base_path_program("fallow"), *number = g_strdup_printf("%lu", job),
                    *told = NULL;
    const char *argv[] = {program, command, number, NULL};

    g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &told, NULL, NULL);
    disp_top_terminal_tell(terminal, told ? base_text_printable(bytes_at(told, strcspn(told, "\n"))) : NULL);
}

static void scroll_by(struct disp_top_terminal *terminal, int rows)
{
    const GArray *jobs = terminal->view->jobs;

    if (terminal->focus != DISP_TOP_JOBS) {
        terminal->first_rows[terminal->focus] += rows;
    } else if (jobs->len) {
        int row = selected_row(terminal) + rows;
        terminal->selected_job = g_array_index(jobs, msg_JobStatus, CLAMP(row, 0, (int)jobs->len - 1)).id;
    }
}

static void take_key(struct disp_top_terminal *terminal, int key)
{
    int row = selected_row(terminal);
    const msg_JobStatus *job = row < 0 ? NULL : &g_array_index(terminal->view->jobs, msg_JobStatus, row);
    uint64_t doomed_job = terminal->doomed_job;

    terminal->doomed_job = 0;
    disp_top_terminal_tell(terminal, NULL);
    if (doomed_job) {
        if (key == 'y')
            run_command(terminal, "cancel", doomed_job);
    } else if (key == KEY_UP || key == KEY_DOWN || key == 'k' || key == 'j') {
        scroll_by(terminal, key == KEY_UP || key == 'k' ? -1 : 1);
    } else if (key == KEY_PPAGE || key == KEY_NPAGE) {
        scroll_by(terminal, (key == KEY_PPAGE ? -LINES : LINES) / 3);
    } else if (key == '\t') {
        terminal->focus = (terminal->focus + 1) % DISP_TOP_N_PANES;
    } else if (job && key == 'h') {
        run_command(terminal, job->held ? "release" : "hold", job->id);
    } else if (job && key == 'c') {
        terminal->doomed_job = job->id;
        disp_top_terminal_tell(terminal, g_strdup_printf("Cancel job %lu? y or n", job->id));
    }
}

bool disp_top_terminal_take_keys(struct disp_top_terminal *terminal)
{
    for (int key; (key = getch()) != ERR;) {
        if (!terminal->doomed_job && (key == 'q' || key == ESCAPE))
            return false;
        if (key != KEY_RESIZE && terminal->view->summary)
            take_key(terminal, key);
    }
    return true;
}
