/* Gives each target its seed and a fixed series of mutations. In the working folder, it leaves the seeds in
 * corpus/ and an input that fails in `crash`. With arguments, it runs only those files. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

#define N_MUTANTS 500
#define MAX_CHANGES 4
#define MAX_SPAN 32

static const char *const words[] = {
    "0", "-1",  "4294967296", "9223372036854775807",  "1e308", "nan", "\"", "'", "\\", "\n", "\r", ",",
    "{", "{1}", "}",          "\xff\xff\xff\xff\x0f", "..",    "/"};

static int below(GRand *random, size_t end)
{
    return g_rand_int_range(random, 0, (int)end);
}

/* The first byte stays. */
static void change(GString *input, GRand *random)
{
    size_t at = 1 + below(random, input->len), span = below(random, MIN(input->len - at, MAX_SPAN) + 1);

    switch (below(random, 8)) {
    case 0:
        g_string_erase(input, (gssize)at, (gssize)span);
        break;
    case 1:
        g_string_insert_len(input, 1 + below(random, input->len), input->str + at, (gssize)span);
        break;
    case 2:
    case 3:
        g_string_insert(input, (gssize)at, words[below(random, G_N_ELEMENTS(words))]);
        break;
    case 4:
        g_string_truncate(input, at);
        break;
    default:
        if (at < input->len)
            input->str[at] = (char)(input->str[at] ^ 1 << below(random, 8));
    }
}

static bool run(const GString *input)
{
    fuzz_write("crash", bytes_of(input));
    return fuzz_run(bytes_of(input));
}

static void run_target(size_t index)
{
    const struct fuzz_target *target = fuzz_target_at(index);
    g_autofree char *path = g_build_filename("corpus", target->name, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) seed = g_string_new(target->seed);
    unsigned n_taken = 0;

    if (target->make_seed)
        target->make_seed(seed);
    g_string_prepend_c(seed, (char)index);
    fuzz_write(path, bytes_of(seed));
    printf("%s: ", target->name);

    bool is_seed_taken = run(seed);
    assert(is_seed_taken);
    for (int i = 0; i < N_MUTANTS; i++) {
        g_autoptr(GString) mutant = bytes_copy(bytes_of(seed));
        for (int n = below(random, MAX_CHANGES); n >= 0; n--)
            change(mutant, random);
        n_taken += run(mutant);
    }
    printf("%u of %d taken\n", n_taken, N_MUTANTS);
}

int main(int argc, char **argv)
{
    setbuf(stdout, NULL);
    for (int i = 1; i < argc; i++) {
        g_autofree char *content = NULL;
        gsize size;
        bool is_read = g_file_get_contents(argv[i], &content, &size, NULL);
        assert(is_read);
        printf("%s: %s\n", argv[i], fuzz_run(bytes_at(content, size)) ? "taken" : "refused");
    }
    if (argc > 1)
        return 0;

    g_mkdir_with_parents("corpus", 0777);
    for (size_t index = 0; fuzz_target_at(index); index++)
        run_target(index);
    return remove("crash");
}
