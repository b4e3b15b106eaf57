/* The software that a job's tasks need beyond its working folder. Failures end the process with a message. */
#pragma once

#include "dispatcher/submit/submit.h"
#include "wire/files/bundle.h"

/* ---- software.c */

/* Adds to the job's spec the bundles to ship, the system's programs to match, and the variables that they
 * need; and tells the shipment. `home` is the environment of its submitter. Call it before anything else is
 * shipped. */
void disp_software_add(struct disp_job *job, char **home, struct disp_shipment *shipment);

/* Packs a bundle, as disp_stock_pack() does, for the shipment to serve. */
void disp_software_pack(struct disp_shipment *shipment, const char *path, const struct wire_bundle_data *data,
                        msg_Bundle *bundle);

/* Whether a path in the working folder is on the way to a bundle of software. */
bool disp_software_lies_in(const struct disp_shipment *shipment, const char *path);

/* Whether a bundle holds this path, which is absolute or starts at the working folder. */
bool disp_software_holds(const struct disp_shipment *shipment, const char *path);

/* ---- stock.c: what was hashed or packed is remembered until its inodes or times change */

msg_Blob disp_stock_hash(const char *real_path);

/* Fills in the blob and the likeness, and returns the new path of the bundle's file. */
char *disp_stock_pack(const char *path, const struct wire_bundle_data *data, msg_Bundle *bundle);
