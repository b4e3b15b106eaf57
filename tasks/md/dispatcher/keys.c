/* The kinds of value that the host does not parse. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tasks/md/dispatcher/dispatcher.h"

#define LARGEST 1e9

bool md_key_is_set(struct fallow_job *job, const char *key)
{
    return *job->text(job, key);
}

double md_key_number_or(struct fallow_job *job, const char *key, double least, double most, double preset)
{
    return md_key_is_set(job, key) ? job->number(job, key, least, most) : preset;
}

unsigned md_key_choice(struct fallow_job *job, const char *key, const char *words)
{
    const char *value = job->text(job, key), *word = words;

    for (unsigned place = 0; *word; place++) {
        size_t length = strcspn(word, ", ");
        if (!*value || (strlen(value) == length && strncasecmp(value, word, length) == 0))
            return place;
        word += length;
        word += strncmp(word, " or ", 4) == 0 ? 4 : strspn(word, ", ");
    }
    job->fail(job, "%s=%s is not known. Choose %s.", key, value, words);
}

static int find_name(const struct md_names *names, const char *name, size_t length)
{
    for (size_t s = 0; s < names->n && length < MD_NAME_SIZE; s++)
        if (!names->of[s][length] && memcmp(names->of[s], name, length) == 0)
            return s;
    return -1;
}

int md_names_enter(struct md_names *names, const char *name, size_t length)
{
    int found = find_name(names, name, length);

    if (found >= 0 || length >= MD_NAME_SIZE || names->n == MD_MAX_SPECIES)
        return found;
    memcpy(names->of[names->n], name, length);
    return names->n++;
}

void md_key_by_species(struct fallow_job *job, const char *key, const struct md_names *names, double least,
                       double *out)
{
    const char *text = job->text(job, key);
    bool by_name = strchr(text, ':');
    double common = by_name ? NAN : md_key_number_or(job, key, least, LARGEST, NAN);

    for (size_t s = 0; s < names->n; s++)
        out[s] = common;
    for (const char *item = text; by_name && *item;) {
        size_t length = strcspn(item, ":,");
        if (item[length] != ':')
            job->fail(job, "%s=%s: write one number, or NAME:NUMBER,NAME:NUMBER.", key, text);
        int species = find_name(names, item, length);
        if (species < 0)
            job->fail(job, "%s=%s: no atom is of the species \"%.*s\". The first is %s.", key, text,
                      (int)length, item, names->of[0]);

        char *end;
        out[species] = strtod(item + length + 1, &end);
        if (end == item + length + 1 || (*end && *end != ',') ||
            !(out[species] >= least && out[species] <= LARGEST))
            job->fail(job, "%s=%s: %s needs a number from %g to %g.", key, text, names->of[species], least,
                      LARGEST);
        item = end + strspn(end, ", ");
    }
}
