/* Parses a document within limits, keeps track of what has been taken from it, and reports its problems. */
#include <fcntl.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/jsdl/jsdl.h"

#define MAX_BYTES (2 * MIB)
#define MAX_DEPTH 64
#define MAX_ATTRIBUTES 64
#define SCHEMA_INSTANCE "http://www.w3.org/2001/XMLSchema-instance"

struct problem {
    long line;
    char *text;
};

/* ---- Parsing */

_Noreturn static void refuse(xmlParserCtxt *parser, const char *why)
{
    base_die(BASE_EXIT_USAGE, "%s, line %d: %s", (const char *)parser->_private, xmlSAX2GetLineNumber(parser),
             why);
}

/* It is called before anything in the DOCTYPE is read, so no entity is ever declared. */
static void on_doctype(void *parser, const xmlChar *name, const xmlChar *public_id, const xmlChar *system_id)
{
    refuse(parser,
           "fallow reads no DOCTYPE, DTD or entity.\nRemove the DOCTYPE, and write out its entities.");
}

static void on_element(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *space,
                       int n_spaces, const xmlChar **spaces, int n_attributes, int n_defaulted,
                       const xmlChar **attributes)
{
    xmlParserCtxt *parser = context;

    if (parser->nodeNr >= MAX_DEPTH)
        refuse(parser, "elements are nested more than " G_STRINGIFY(MAX_DEPTH) " deep.\nNest fewer.");
    if (n_attributes + n_spaces > MAX_ATTRIBUTES)
        refuse(parser, "an element has more than " G_STRINGIFY(MAX_ATTRIBUTES) " attributes.\nRemove some.");
    xmlSAX2StartElementNs(parser, name, prefix, space, n_spaces, spaces, n_attributes, n_defaulted,
                          attributes);
}

static void on_error(void *parser, xmlError *error)
{
    if (error->level >= XML_ERR_ERROR)
        refuse(parser, g_strdup_printf("this is not well-formed XML: %s.\nCorrect it there.",
                                       g_strchomp(g_strdup(error->message ? error->message : "unreadable"))));
}

static bool is_in(const xmlNode *node, const char *space)
{
    return node->ns && xmlStrEqual(node->ns->href, BAD_CAST space);
}

static bool is_element(const xmlNode *node, const char *space, const char *name)
{
    return node->type == XML_ELEMENT_NODE && is_in(node, space) && xmlStrEqual(node->name, BAD_CAST name);
}

xmlNode *jsdl_document_read(struct jsdl_job *job)
{
    AUTO_CLOSE int fd =
        strcmp(job->path, "-") == 0 ? dup(STDIN_FILENO) : open(job->path, O_RDONLY | O_CLOEXEC);
    g_autofree char *content = g_malloc(MAX_BYTES + 1);
    ssize_t size = fd < 0 ? -errno : base_read_all(fd, content, MAX_BYTES + 1);

    if (size <= 0)
        base_die(BASE_EXIT_USAGE, "cannot read %s: %s.\nGive --jsdl a JSDL document.", job->path,
                 size ? g_strerror((int)-size) : "it is empty");
    if ((size_t)size > MAX_BYTES)
        base_die(
            BASE_EXIT_USAGE,
            "%s is larger than %zu MiB, the most that --jsdl reads.\nUse loops for long lists, or --params.",
            job->path, MAX_BYTES / MIB);

    xmlParserCtxt *parser = xmlNewParserCtxt();
    parser->_private = (char *)job->path;
    parser->sax->internalSubset = on_doctype;
    parser->sax->startElementNs = on_element;
    xmlSetStructuredErrorFunc(parser, (xmlStructuredErrorFunc)on_error);
    xmlNode *root = xmlDocGetRootElement(xmlCtxtReadMemory(
        parser, content, (int)size, NULL, NULL, XML_PARSE_NONET | XML_PARSE_NOCDATA | XML_PARSE_BIG_LINES));
    xmlSetStructuredErrorFunc(NULL, NULL);
    if (!root || !is_element(root, JSDL_CORE, "JobDefinition"))
        base_die(BASE_EXIT_USAGE,
                 "%s is not JSDL: its outermost element is %s.\nIt must be JobDefinition, with xmlns=\"%s\".",
                 job->path, root ? (const char *)root->name : "missing", JSDL_CORE);
    job->taken = g_hash_table_new(NULL, NULL);
    job->problems = g_array_new(FALSE, FALSE, sizeof(struct problem));
    job->labels = g_string_new(NULL);
    return root;
}

/* ---- Taking. A node's value in `taken` says whether it has a problem. */

static xmlNode *take(struct jsdl_job *job, xmlNode *node)
{
    if (node && !g_hash_table_contains(job->taken, node))
        g_hash_table_insert(job->taken, node, NULL);
    return node;
}

xmlNode *jsdl_next(struct jsdl_job *job, xmlNode *parent, xmlNode *previous, const char *space,
                   const char *name)
{
    xmlNode *node = previous ? previous->next : parent ? parent->children : NULL;

    while (node && !is_element(node, space, name))
        node = node->next;
    return take(job, node);
}

xmlNode *jsdl_child(struct jsdl_job *job, xmlNode *parent, const char *space, const char *name)
{
    return jsdl_next(job, parent, NULL, space, name);
}

xmlNode *jsdl_attribute(struct jsdl_job *job, xmlNode *element, const char *name)
{
    return take(job, element ? (xmlNode *)xmlHasProp(element, BAD_CAST name) : NULL);
}

xmlNode *jsdl_required(struct jsdl_job *job, xmlNode *parent, const char *space, const char *name)
{
    xmlNode *node = space ? jsdl_child(job, parent, space, name) : jsdl_attribute(job, parent, name);

    if (parent && !node)
        jsdl_problem(job, parent, "has no %s%s. Add one.", name, space ? "" : " attribute");
    return node;
}

void jsdl_take_labels(struct jsdl_job *job, xmlNode *parent, const char *const *names)
{
    for (; *names; names++) {
        JSDL_EACH (label, job, parent, JSDL_CORE, *names) {
            if (!strstr(job->labels->str, *names))
                g_string_append_printf(job->labels, "%s%s", job->labels->len ? ", " : "", *names);
        }
    }
}

/* ---- Problems */

void jsdl_problem(struct jsdl_job *job, const xmlNode *node, const char *format, ...)
{
    const xmlNode *element = node->type == XML_ATTRIBUTE_NODE ? node->parent : node;
    va_list arguments;

    if (g_hash_table_lookup(job->taken, node))
        return;
    g_hash_table_insert(job->taken, (void *)node, job);
    va_start(arguments, format);
    g_autofree char *given = g_strdup_vprintf(format, arguments),
                    *rest = base_text_printable(bytes_of_text(given));
    va_end(arguments);

    struct problem problem = {xmlGetLineNo(element),
                              g_strdup_printf("%s%s%s %s", element->name,
                                              element == node ? "" : "'s attribute ",
                                              element == node ? "" : (const char *)node->name, rest)};
    g_array_append_val(job->problems, problem);
}

static const char *advice_for(const xmlNode *node)
{
    static const char *const advice[][2] = {
        {" CandidateHosts CandidateHost ", "fallow chooses the machines. Remove it; --cpu selects by CPU."},
        {" OperatingSystemVersion ", "machines are matched by the programs' needs instead. Remove it."},
        {" IndividualCPUSpeed IndividualNetworkBandwidth ", "machines are not chosen by it. Remove it."},
        {" IndividualVirtualMemory TotalVirtualMemory ", "swap is not shared out. Ask for physical memory."},
        {" MountSource ", "fallow mounts nothing. Remove it."},
        {" UserName GroupName ", "fallow chooses whom tasks run as. Remove it."},
        {" PipeSizeLimit ProcessCountLimit ThreadCountLimit ", "fallow sets no such limit. Remove it."},
        {" MPIApplication ", "it is no standard. Write an SPMDApplication, or use `fallow mpirun`."},
        {" Credential ", "only local files are staged. Remove it."},
    };
    g_autofree char *word = g_strdup_printf(" %s ", node->name);

    for (size_t i = 0; i < G_N_ELEMENTS(advice); i++)
        if (strstr(advice[i][0], word))
            return advice[i][1];
    if (node->type == XML_ATTRIBUTE_NODE)
        return "fallow does not know it. Check its spelling, or remove it.";
    return g_strdup_printf(
        "it is unknown in %s, or repeated. Check its name and namespace (%s), or remove it.",
        node->parent->name, node->ns ? (const char *)node->ns->href : "none");
}

/* Returns whether it was taken. */
static bool check_taken(struct jsdl_job *job, xmlNode *node)
{
    if (g_hash_table_contains(job->taken, node))
        return true;
    jsdl_problem(job, node, "cannot be honoured: %s", advice_for(node));
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static void find_untaken(struct jsdl_job *job, xmlNode *element)
{
    for (xmlNode *each = (xmlNode *)element->properties; each; each = each->next)
        if (!is_in(each, SCHEMA_INSTANCE))
            check_taken(job, each);
    for (xmlNode *each = element->children; each; each = each->next) {
        if (each->type == XML_TEXT_NODE && !xmlIsBlankNode(each) && xmlFirstElementChild(element))
            jsdl_problem(job, element, "has text between its elements. Remove it, or make it a comment.");
        if (each->type == XML_ELEMENT_NODE && check_taken(job, each))
            find_untaken(job, each);
    }
}

static int by_line(const void *a, const void *b)
{
    const struct problem *first = a, *second = b;
    return (first->line > second->line) - (first->line < second->line);
}

void jsdl_document_conclude(struct jsdl_job *job, xmlNode *root)
{
    GString *list = g_string_new(NULL);

    find_untaken(job, root);
    g_array_sort(job->problems, by_line);
    for (guint i = 0; i < job->problems->len; i++) {
        const struct problem *problem = &g_array_index(job->problems, struct problem, i);
        g_string_append_printf(list, "\n  line %ld: %s", problem->line, problem->text);
    }
    if (list->len)
        base_die(BASE_EXIT_USAGE, "%s cannot run as it stands:%s", job->path, list->str);
    if (job->labels->len)
        base_log("only a description, with no effect on the run: %s.", job->labels->str);
}
