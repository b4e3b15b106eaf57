/* `fallow-coordinator backup` and `restore`. Both print what they did, or end the process. */
#pragma once

void coord_backup_make(const char *state, const char *backup);
void coord_backup_restore(const char *backup, const char *state);
