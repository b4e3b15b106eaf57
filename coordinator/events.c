#include "coordinator/events.h"

#include "base/clock.h"
#include "base/log.h"

#define MAX_EVENTS 1000

struct event {
    double unix_s;
    uint32_t user; /* or 0 */
    char text[200];
};

G_GNUC_PRINTF(3, 0)
static void add(struct coord_pool *pool, uint32_t user, const char *format, va_list arguments)
{
    struct event *event =
        pool->events.length < MAX_EVENTS ? g_new(struct event, 1) : g_queue_pop_head(&pool->events);

    *event = (struct event){base_unix_s(), user};
    g_vsnprintf(event->text, sizeof event->text, format, arguments);
    g_queue_push_tail(&pool->events, event);
}

void coord_event_log(struct coord_pool *pool, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    base_log("%s", text);
    coord_event_note(pool, 0, "%.*s", (int)strcspn(text, "\n"), text);
}

void coord_event_note(struct coord_pool *pool, uint32_t user, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(pool, user, format, arguments);
    va_end(arguments);
}

void coord_events_list(const struct coord_pool *pool, const struct coord_member *who, GString *out_list)
{
    for (const GList *node = pool->events.head; node; node = node->next) {
        const struct event *event = node->data;
        if (who->role == msg_ROLE_ADMIN || event->user == who->user)
            WIRE_LIST_ADD(out_list, Event, (&(msg_Event){event->unix_s, bytes_of_text(event->text)}));
    }
}
