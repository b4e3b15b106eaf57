#include "coordinator/web/httpd.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/log.h"

#define LIBRARY "libmicrohttpd.so.12"

int coord_httpd_load(struct coord_httpd *out_httpd, char **out_why)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return base_fail(out_why, -ENOENT, "%s; install the package libmicrohttpd12", dlerror());

#define FIND(name, symbol)                    \
    out_httpd->name = dlsym(library, symbol); \
    if (!out_httpd->name)                     \
        return base_fail(out_why, -ENOSYS, "%s lacks %s", LIBRARY, symbol);
#define FIND_HTTPD(name) FIND(name, "MHD_" #name)
#define FIND_GNUTLS(name) FIND(name, "gnutls_" #name)
    COORD_HTTPD_FUNCTIONS(FIND_HTTPD)
    COORD_GNUTLS_FUNCTIONS(FIND_GNUTLS)
    return 0;
}
