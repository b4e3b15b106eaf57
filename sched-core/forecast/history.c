#include "sched-core/forecast/history.h"

#include <string.h>

void sc_history_add(struct sc_history *history, uint8_t value)
{
    if (history->count == SC_HISTORY_SLOTS) {
        history->count -= SC_DAY_SLOTS;
        memmove(history->values, history->values + SC_DAY_SLOTS, (size_t)history->count);
    }
    history->values[history->count++] = value;
    history->end++;
}

uint8_t sc_history_latest(const struct sc_history *history)
{
    for (int32_t i = history->count; i-- > 0;)
        if (history->values[i] != SC_UNKNOWN)
            return history->values[i];
    return 0;
}

struct sc_outcome sc_history_outcome(const struct sc_history *history, int32_t back, int32_t length)
{
    int32_t free = 0, n_off = 0, n_known = 0;

    for (int32_t i = 0; i < length; i++) {
        uint8_t value = sc_history_back(history, back - i);
        free += value <= SC_FULL ? SC_FULL - value : 0;
        n_off += value == SC_OFF;
        n_known += value != SC_UNKNOWN;
    }
    if (n_known == 0)
        return (struct sc_outcome){0};
    return (struct sc_outcome){(float)free / SC_FULL / (float)n_known, (float)n_off / (float)n_known,
                               n_known};
}
