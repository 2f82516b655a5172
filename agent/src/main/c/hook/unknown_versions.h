#ifndef SW_UNKNOWN_VERSIONS_H
#define SW_UNKNOWN_VERSIONS_H

#include "hook/elf_symbols.h"

/*
 * Registers `symbol`, a version of a monitored call that the call table lacks. Unless `driver` is NULL, a lookup of
 * `symbol` in it by the loader logs the warning too. The caller must serialize calls.
 */
void sw_register_unknown_version(const struct sw_elf_object *driver, const char *symbol, uintptr_t address);

/* Call when the job obtains the driver function at `address`. Logs one warning for each registered symbol. */
void sw_log_if_unknown_version(uintptr_t address);

#endif
