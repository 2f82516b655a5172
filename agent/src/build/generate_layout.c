/* Prints Layout.java. The C compiler supplies every offset, size and value, so the two languages cannot disagree. */
#include <ctype.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record/layout.h"

enum { PREFIX_LENGTH = sizeof "sw_" - 1 };

/* The enum being printed. Its items are buffered, because the ints that it contains are printed before it. */
static struct {
  const char *name; /* NULL for an anonymous enum */
  FILE *stream;
  char *items;
  size_t length;
  int item_count, named_count;
} current_enum;

/* Converts sw_decision_entry to DecisionEntry if `is_type`, and else kill_after to KILL_AFTER. The next call reuses the
 * result.
 */
static const char *to_java_name(const char *name, int is_type) {
  static char result[128];
  size_t length = 0;
  for (const char *cursor = is_type ? name + PREFIX_LENGTH : name; *cursor && length + 1 < sizeof result; cursor++)
    if (!is_type || *cursor != '_') result[length++] = !is_type || cursor[-1] == '_' ? toupper(*cursor) : *cursor;
  result[length] = 0;
  return result;
}

static void print_field(const char *name, size_t offset, size_t size, size_t element_size) {
  if (strcmp(name, "unused"))
    printf("    Field %s = new Field(%zu, %zu, %zu);\n", to_java_name(name, 0), offset, size, element_size);
}

static void begin_enum(const char *name) {
  current_enum = (__typeof__(current_enum)){.name = name};
  current_enum.stream = open_memstream(&current_enum.items, &current_enum.length);
}

static void add_item(const char *name, int value, const char *external_name) {
  size_t length = current_enum.name ? strlen(current_enum.name) : 0;
  if (!length || strncasecmp(name, current_enum.name, length) || name[length] != '_')
    return (void)printf("  public static final int %s = %d;\n", name + PREFIX_LENGTH, value);
  fprintf(current_enum.stream, external_name ? "%s(%d, \"%s\"), " : "%s(%d), ", name + length + 1, value,
          external_name);
  current_enum.item_count++;
  current_enum.named_count += external_name != NULL;
}

static void end_enum(void) {
  fclose(current_enum.stream);
  if (!current_enum.item_count) return;
  if (current_enum.named_count && current_enum.named_count != current_enum.item_count) {
    fprintf(stderr, "enum %s: only some items have an external name\n", current_enum.name);
    exit(1);
  }
  const char *name = to_java_name(current_enum.name, 1);
  printf("  public enum %s implements Coded { %s; private final int code; %s%s", name, current_enum.items, name,
         current_enum.named_count
             ? "(int code, String externalName) { this.code = code; this.externalName = externalName; } "
               "private final String externalName; public String getExternalName() { return externalName; }"
             : "(int code) { this.code = code; }");
  puts(" @Override public int getCode() { return code; } }");
}

/* Each declaration of the layout becomes a loop that runs its body once. */
#undef SW_STRUCT
#undef SW_FIELD
#undef SW_ALIGNED_FIELD
#undef SW_ENUM
#undef SW_CONSTANTS
#undef SW_ITEM
#undef SW_VALUE
#undef SW_NAMED_ITEM
#define RUN_BETWEEN(begin, end) for (int is_pending = ((begin), 1); is_pending; (end), is_pending = 0)
#define SW_STRUCT(name)                                                                                             \
  RUN_BETWEEN(                                                                                                      \
      printf("  public interface %sFields {\n    int BYTES = %zu;\n", to_java_name(#name, 1), sizeof(struct name)), \
      puts("  }"))                                                                                                  \
  for (struct name *instance = NULL; is_pending; is_pending = 0)
#define SW_FIELD(type, name, ...) \
  print_field(#name, offsetof(__typeof__(*instance), name), sizeof instance->name, sizeof(type))
#define SW_ALIGNED_FIELD SW_FIELD
#define SW_ENUM(name) RUN_BETWEEN(begin_enum(#name), end_enum())
#define SW_CONSTANTS() RUN_BETWEEN(begin_enum(NULL), end_enum())
#define SW_NAMED_ITEM(name, external_name) add_item(#name, name, external_name);
#define SW_ITEM(name) SW_NAMED_ITEM(name, NULL)
#define SW_VALUE(name, value) SW_ITEM(name)
#define PRINT_LONG(name) printf("  public static final long %s = %lldL;\n", &#name[PREFIX_LENGTH], name)

int main(void) {
  puts(
      "package io.stallwatch.record;\n/** Generated from layout.h. */\npublic final class Layout {\n  private Layout() "
      "{}");
  PRINT_LONG(SW_MAGIC);
  PRINT_LONG(SW_NEVER);
#undef SW_LAYOUT_H
#include "record/layout.h"
#undef SW_LAYOUT_CALLS_H
#include "record/layout_calls.h"
#undef SW_LAYOUT_STREAMS_H
#include "record/layout_streams.h"
  puts("}");
  return fflush(stdout) != 0;
}
