#ifndef SW_ELF_SYMBOLS_H
#define SW_ELF_SYMBOLS_H

#include <link.h>

#include "util/base.h"

/* A loaded shared object or program. */
struct sw_elf_object {
  const char *path;
  uintptr_t base;
  const ElfW(Phdr) * segments;
  int segment_count;
};

/* Returns the address to which the symbol `name`, currently at `address`, is to be redirected. */
typedef uintptr_t (*sw_symbol_resolver)(const char *name, uintptr_t address, void *context);

/* An sw_symbol_resolver that returns `replacement` for dlsym, and leaves all other symbols unchanged. */
uintptr_t sw_replace_dlsym(const char *name, uintptr_t address, void *replacement);

/* Returns the number of objects that the process has loaded, including those since unloaded. */
uint64_t sw_get_object_load_count(void);

/*
 * Calls `visit` for each fully loaded object that `filter` accepts, and holds a handle to the object during the call.
 * `filter` runs under the loader's lock; NULL accepts all objects. If `visit` returns true, the handle is never
 * closed.
 */
void sw_visit_loaded_objects(bool (*filter)(const struct sw_elf_object *),
                             bool (*visit)(const struct sw_elf_object *, void *handle));

const char *sw_get_soname(const struct sw_elf_object *object);

/* These functions return false if the object's layout or the system prevents the modification. */
bool sw_clear_soname(const struct sw_elf_object *object);
bool sw_redirect_exports(const struct sw_elf_object *object, sw_symbol_resolver redirect, void *context);
bool sw_redirect_imports(const struct sw_elf_object *object, sw_symbol_resolver redirect, void *context);

/*
 * Makes the exported function `name` an STT_GNU_IFUNC symbol, so that the loader calls `resolver` for its address at
 * each lookup. No other thread may look up `name` during this call.
 */
void sw_make_export_indirect(const struct sw_elf_object *object, const char *name, uintptr_t (*resolver)(void));

#endif
