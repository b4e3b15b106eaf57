/* Extended XYZ. Like ASE, this takes a file's last frame. */
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tasks/md/dispatcher/dispatcher.h"

#define BLANKS " \t"
#define MAX_FIELDS 256
#define QUOTED_LENGTH 40
#define MIB ((size_t)1 << 20)
#define FILE_MAX_MIB 4096
#define PIPE_MAX_MIB 256

enum column {
    SPECIES,
    POSITION,
    VELOCITY,
    MOMENTUM,
    MASS,
    CHARGE,
    N_COLUMNS,
};

/* Of two that a file has for one column, the first here counts. */
static const struct property {
    const char *name;
    enum column column;
    long width;
} properties[] = {
    {"species", SPECIES, 1},     {"element", SPECIES, 1},   {"type", SPECIES, 1},
    {"Z", SPECIES, 1},           {"pos", POSITION, 3},      {"positions", POSITION, 3},
    {"position", POSITION, 3},   {"velo", VELOCITY, 3},     {"vel", VELOCITY, 3},
    {"velocities", VELOCITY, 3}, {"velocity", VELOCITY, 3}, {"momenta", MOMENTUM, 3},
    {"masses", MASS, 1},         {"mass", MASS, 1},         {"initial_charges", CHARGE, 1},
    {"charges", CHARGE, 1},      {"charge", CHARGE, 1},     {"q", CHARGE, 1},
};

struct reader {
    struct fallow_job *job;
    const char *path;
    char *next; /* line */
    size_t line;
    long n_fields;         /* of an atom's line; 0 if the file does not say */
    long field[N_COLUMNS]; /* the first of each; -1 if it is absent */
};

__attribute__((format(printf, 2, 3), noreturn)) static void refuse(const struct reader *reader,
                                                                   const char *format, ...)
{
    char cause[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    reader->job->fail(reader->job, "%s, line %zu: %s", reader->path, reader->line, cause);
}

/* No more than a file's size: a pipe or a device may never end. */
static size_t most_bytes_of(struct fallow_job *job, FILE *file, const char *path)
{
    struct stat status;

    if (!file || fstat(fileno(file), &status) < 0)
        job->fail(job, "cannot read %s: %s.", path, strerror(errno));
    if ((size_t)status.st_size > FILE_MAX_MIB * MIB)
        job->fail(job, "%s is larger than %d MiB. Keep only its last frame.", path, FILE_MAX_MIB);
    return S_ISREG(status.st_mode) ? (size_t)status.st_size : PIPE_MAX_MIB * MIB;
}

static char *read_text(struct fallow_job *job, const char *path)
{
    FILE *file = fopen(path, "re");
    size_t most = most_bytes_of(job, file, path), size = 0;
    char *text = calloc(most + 1, 1);
    bool is_text = true;

    for (size_t got = 1; text && is_text && got; size += got) {
        got = fread(text + size, 1, most - size < MIB ? most - size : MIB, file);
        is_text = !memchr(text + size, 0, got);
    }
    bool has_more = getc(file) != EOF;
    int error = !text ? ENOMEM : ferror(file) ? errno : 0;
    fclose(file);
    if (!error && size && is_text && !has_more)
        return text;
    free(text);
    if (error)
        job->fail(job, "cannot read %s: %s.", path, strerror(error));
    if (is_text && has_more)
        job->fail(job, "%s goes on after %zu MiB. Save its last frame as a file.", path, most / MIB);
    job->fail(job, "%s, line 1: %s", path,
              size > 0 ? "this is not plain text. Unpack it, or save it as UTF-8." : "the file is empty.");
}

/* Returns the line that it passes, and its length. */
static char *pass_line(struct reader *reader, size_t *out_length)
{
    char *line = reader->next, *end = line + strcspn(line, "\r\n");

    reader->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0);
    reader->line++;
    *out_length = end - line;
    return line;
}

static char *cut_line(struct reader *reader)
{
    size_t length;
    char *line = pass_line(reader, &length);

    line[length] = 0;
    return line;
}

/* Leaves the reader at the last frame's second line, and returns its number of atoms. */
static size_t find_last_frame(struct reader *reader)
{
    struct reader last = *reader;
    long n_atoms = 0;
    size_t length;

    while (*reader->next) {
        char *line = cut_line(reader), *end;
        if (!line[strspn(line, BLANKS)])
            continue;
        long n = strtol(line, &end, 10);
        if (n < 1 || n > MD_MAX_ATOMS || end[strspn(end, BLANKS)]) {
            if (n_atoms)
                refuse(reader,
                       "\"%.*s\" comes after the %ld atoms that line %zu announces, and starts no frame.",
                       QUOTED_LENGTH, line, n_atoms, last.line);
            refuse(reader, "expected the number of atoms, from 1 to %d, and found \"%.*s\".", MD_MAX_ATOMS,
                   QUOTED_LENGTH, line);
        }
        n_atoms = n;
        last = *reader;
        for (long passed = 0; passed <= n; passed++) {
            if (!*reader->next)
                refuse(reader, "the file ends after %ld of the %ld atoms that line %zu announces.",
                       passed ? passed - 1 : 0, n, last.line);
            pass_line(reader, &length);
        }
    }
    if (!n_atoms)
        refuse(reader, "the file has no atoms.");
    *reader = last;
    return n_atoms;
}

/* Cuts the next word off the comment line. Quotes or brackets keep blanks in it. */
static char *cut_word(char **text, bool *out_is_key)
{
    char *word = *text + strspn(*text, BLANKS), *end;

    if (*word == '"' || *word == '\'' || *word == '{') {
        char closer = *word == '{' ? '}' : *word;
        for (end = ++word; *end && *end != closer; end++)
            end += end[0] == '\\' && end[1];
    } else if (*word == '[') {
        int depth = 0;
        for (end = word; *end && (depth += (*end == '[') - (*end == ']')) > 0;)
            end++;
    } else {
        end = word + strcspn(word, BLANKS "=");
    }
    char *rest = *end && *end != '=' ? end + 1 + strspn(end + 1, BLANKS) : end;
    *out_is_key = *rest == '=';
    *text = rest + *out_is_key;
    *end = 0;
    return word;
}

static double read_lattice(const struct reader *reader, const char *value)
{
    const char *between = BLANKS ",[]", *next = value;
    double cell[9];

    for (size_t k = 0; k < 9; k++) {
        char *end;
        next += strspn(next, between);
        cell[k] = strtod(next, &end);
        if (end == next || !isfinite(cell[k]) || (k == 8 && end[strspn(end, between)]))
            refuse(reader, "Lattice needs nine numbers in quotes, and has \"%.100s\".", value);
        next = end;
    }
    for (size_t k = 0; k < 9; k++)
        if (cell[0] <= 0 || fabs(cell[k] - (k % 4 ? 0 : cell[0])) > 1e-7 * cell[0])
            refuse(reader, "the box must be a cube, \"L 0 0 0 L 0 0 0 L\", and is \"%.140s\".", value);
    return cell[0];
}

static void read_properties(struct reader *reader, char *value)
{
    const struct property *chosen[N_COLUMNS] = {0};

    reader->field[SPECIES] = reader->field[POSITION] = -1;
    while (value) {
        char *name = strsep(&value, ":"), *type = strsep(&value, ":"), *count = strsep(&value, ":"), *end;
        long width = count ? strtol(count, &end, 10) : 0;
        if (width < 1 || *end || strlen(type) != 1 || width > MAX_FIELDS - reader->n_fields)
            refuse(reader, "Properties has \"%.*s\" without a type and a width, as in pos:R:3.",
                   QUOTED_LENGTH, name);

        for (size_t p = 0; p < sizeof(properties) / sizeof(*properties); p++) {
            const struct property *property = &properties[p], **best = &chosen[property->column];
            if (strcasecmp(name, property->name) != 0 || (*best && *best < property))
                continue;
            if (width != property->width)
                refuse(reader, "%s must be %ld wide, and is %ld.", name, property->width, width);
            *best = property;
            reader->field[property->column] = reader->n_fields;
        }
        reader->n_fields += width;
    }
    if (reader->field[POSITION] < 0)
        refuse(reader, "Properties has no pos:R:3.");
}

static void read_comment(struct reader *reader, struct md_source *source)
{
    bool is_key;

    for (char *text = cut_line(reader); *text;) {
        char *key = cut_word(&text, &is_key);
        if (!is_key)
            continue;
        char *value = cut_word(&text, &is_key);
        if (strcasecmp(key, "Lattice") == 0)
            source->box = read_lattice(reader, value);
        else if (strcasecmp(key, "Properties") == 0)
            read_properties(reader, value);
        else if (strcasecmp(key, "pbc") == 0 && strpbrk(value, "Ff0"))
            refuse(reader, "the box must be periodic on all sides, and pbc is \"%.*s\".", QUOTED_LENGTH,
                   value);
    }

    if (source->box > 0 && md_key_is_set(reader->job, "box"))
        refuse(reader, "Lattice gives the box already. Leave out box=.");
    source->box = md_key_number_or(reader->job, "box", 1e-6, 1e9, source->box);
    if (source->box == 0)
        refuse(reader,
               "there is no Lattice=\"L 0 0 0 L 0 0 0 L\". Add it, or give the cube's edge as box=L.");

    /* When ASE has moved the atoms, its momenta are new and velocities that it read are stale. */
    source->has_masses = reader->field[MASS] >= 0;
    source->has_momenta = reader->field[MOMENTUM] >= 0 && (source->has_masses || reader->field[VELOCITY] < 0);
    source->has_velocities = reader->field[VELOCITY] >= 0 && !source->has_momenta;
}

static void read_numbers(const struct reader *reader, char *const *fields, enum column column, size_t n,
                         double *out)
{
    for (size_t k = 0; k < n && reader->field[column] >= 0; k++) {
        char *text = fields[reader->field[column] + k], *end;
        out[k] = strtod(text, &end);
        if (*end || !(fabs(out[k]) < 1e15))
            refuse(reader, "\"%.*s\" is not a usable number.", QUOTED_LENGTH, text);
    }
}

static void read_atom(struct reader *reader, struct md_source *source, struct md_source_atom *atom)
{
    char *fields[MAX_FIELDS], *rest;
    long n = 0, needed = reader->n_fields ? reader->n_fields : 4;

    for (char *field = strtok_r(cut_line(reader), BLANKS, &rest); field;
         field = strtok_r(NULL, BLANKS, &rest))
        if (n++ < MAX_FIELDS)
            fields[n - 1] = field;
    if (n < needed || (n > needed && reader->n_fields))
        refuse(reader, "expected %ld columns, and found %ld.", needed, n);

    const char *name = reader->field[SPECIES] < 0 ? "X" : fields[reader->field[SPECIES]];
    int species = md_names_enter(&source->names, name, strlen(name));
    if (species < 0)
        refuse(reader, "no room for \"%.*s\": there may be %d species, with names of %d characters.",
               QUOTED_LENGTH, name, MD_MAX_SPECIES, MD_NAME_SIZE - 1);
    atom->species = species;
    read_numbers(reader, fields, POSITION, 3, atom->x);
    read_numbers(reader, fields, source->has_momenta ? MOMENTUM : VELOCITY, 3, atom->v);
    read_numbers(reader, fields, MASS, 1, &atom->mass);
    read_numbers(reader, fields, CHARGE, 1, &atom->charge);
    if (source->has_masses && atom->mass < 1e-9)
        refuse(reader, "a mass must be 1e-9 or more, and this is %g.", atom->mass);
}

void md_xyz_read(struct fallow_job *job, const char *path, struct md_source *source)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = read_text(job, path);
    struct reader reader = {.job = job, .path = path, .next = text, .field = {0, 1, -1, -1, -1, -1}};

    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        reader.next += strlen(byte_order_mark);
    source->n = find_last_frame(&reader);
    read_comment(&reader, source);
    source->atoms = calloc(source->n, sizeof(*source->atoms));
    if (!source->atoms)
        job->fail(job, "there is not enough memory for %zu atoms.", source->n);
    for (size_t a = 0; a < source->n; a++)
        read_atom(&reader, source, &source->atoms[a]);
    free(text);
}
