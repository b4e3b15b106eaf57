/* Fuzzing. An input's first byte picks a target, which gets the rest. A target checks what its parser
 * promises with assert(), and leaves the rest to the sanitizers. */
#pragma once

#include <assert.h>

#include "base/bytes.h"

struct fuzz_target {
    const char *name;
    /* A NUL follows the input. False, or base_die(), means that it was refused. */
    bool (*parse)(struct bytes input);
    /* An input that is taken; or what makes one. */
    const char *seed;
    void (*make_seed)(GString *out);
    bool may_leak; /* its program is about to end */
};

/* Each list ends with a target that has no name. */
extern const struct fuzz_target fuzz_files[], fuzz_messages[], fuzz_pieces[], fuzz_stored[], fuzz_words[];

/* NULL after the last. */
const struct fuzz_target *fuzz_target_at(size_t index);

/* Whether the input was taken. */
bool fuzz_run(struct bytes input);

/* The path of `name` in a scratch folder, which is also $FALLOW_HOME. It lasts. */
const char *fuzz_path(const char *name);

/* Both write a file; the second returns its path. */
void fuzz_write(const char *path, struct bytes content);
const char *fuzz_file(struct bytes content);

static inline char *fuzz_text(struct bytes input)
{
    return (char *)input.data;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
