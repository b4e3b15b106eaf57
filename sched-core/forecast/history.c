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
    const int32_t strides[] = {1, SC_WEEK_SLOTS, SC_DAY_SLOTS, 1};

    for (int way = 0; way < 4; way++)
        for (int32_t back = 1; back <= (way ? history->count : SC_HOUR_SLOTS); back += strides[way])
            if (sc_history_back(history, back) != SC_UNKNOWN)
                return sc_history_back(history, back);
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
