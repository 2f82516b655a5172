/*
 * Warns when the job obtains a version of a monitored call that is newer than the call table. Its signature is
 * unknown, so it cannot be wrapped, and the job receives the driver's own address. Job threads; not signal-safe.
 */
#include "hook/unknown_versions.h"

#include <errno.h>

#include "util/stderr_logger.h"

enum { MAX_SYMBOL_COUNT = 64 };

static struct {
  const char *name; /* in the string table of a driver, which is never unloaded */
  uintptr_t address;
  bool is_logged;
} symbols[MAX_SYMBOL_COUNT];
static int symbol_count;

static __attribute__((noinline)) uintptr_t resolve_symbol(int index) {
  int saved_errno = errno;
  if (!ATOMIC_EXCHANGE(symbols[index].is_logged, true))
    sw_log_line_with_fallback(
        "stallwatch: not monitoring calls of %s: this version of the function is unknown; upgrade Stallwatch",
        symbols[index].name);
  errno = saved_errno;
  return symbols[index].address;
}

/* An IFUNC resolver has no parameter that identifies its symbol, so each octal index has a function of its own. */
// clang-format off
#define X8(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7)
#define FOR_EACH_INDEX(F) X8(F, 00) X8(F, 01) X8(F, 02) X8(F, 03) X8(F, 04) X8(F, 05) X8(F, 06) X8(F, 07)
#define DEFINE_RESOLVER(index) static uintptr_t resolve_symbol##index(void) { return resolve_symbol(index); }
#define RESOLVER_ADDRESS(index) resolve_symbol##index,
FOR_EACH_INDEX(DEFINE_RESOLVER)
static uintptr_t (*const resolvers[MAX_SYMBOL_COUNT])(void) = {FOR_EACH_INDEX(RESOLVER_ADDRESS)};
// clang-format on

void sw_register_unknown_version(const struct sw_elf_object *driver, const char *symbol, uintptr_t address) {
  int index = symbol_count;
  if (index == MAX_SYMBOL_COUNT) return;
  symbols[index].name = symbol;
  symbols[index].address = address;
  STORE_RELEASE(symbol_count, index + 1);
  if (driver) sw_make_export_indirect(driver, symbol, resolvers[index]);
}

void sw_log_if_unknown_version(uintptr_t address) {
  for (int i = 0, count = LOAD_ACQUIRE(symbol_count); i < count; i++)
    if (symbols[i].address == address) resolve_symbol(i);
}
