/*
 * Reads and rewrites the dynamic linking tables of loaded ELF objects. Independent of CUDA. Runs on the thread that
 * scans for drivers; uses the loader and the heap, so not signal-safe.
 */
#include "hook/elf_symbols.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const ElfW(Phdr) * find_segment(const struct sw_elf_object *object, uint32_t type, uintptr_t address) {
  for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++)
    if (segment->p_type == type && (!address || address - object->base - segment->p_vaddr < segment->p_memsz))
      return segment;
  return NULL;
}

static ElfW(Dyn) * find_dynamic_entry(const struct sw_elf_object *object, int64_t tag) {
  const ElfW(Phdr) *dynamic = find_segment(object, PT_DYNAMIC, 0);
  if (!dynamic) return NULL;
  for (ElfW(Dyn) *dynamic_entry = (ElfW(Dyn) *)(object->base + dynamic->p_vaddr); dynamic_entry->d_tag != DT_NULL;
       dynamic_entry++)
    if (dynamic_entry->d_tag == tag) return dynamic_entry;
  return NULL;
}

/*
 * Returns the address of the table with `tag`, or NULL. The loader relocates these addresses in most objects, but not
 * in all.
 */
static void *find_table(const struct sw_elf_object *object, int64_t tag) {
  const ElfW(Dyn) *dynamic_entry = find_dynamic_entry(object, tag);
  if (!dynamic_entry) return NULL;
  uintptr_t address =
      dynamic_entry->d_un.d_ptr < object->base ? object->base + dynamic_entry->d_un.d_ptr : dynamic_entry->d_un.d_ptr;
  return find_segment(object, PT_LOAD, address) ? (void *)address : NULL;
}

/* Writes `value` to the word at `address`, and restores the page protection that the loader had set. */
static bool patch_word(const struct sw_elf_object *object, void *address, uintptr_t value) {
  uintptr_t page_size = (uintptr_t)getpagesize(), page = (uintptr_t)address & -page_size;
  const ElfW(Phdr) *load = find_segment(object, PT_LOAD, (uintptr_t)address),
                   *relro = find_segment(object, PT_GNU_RELRO, 0);
  if (!load) return false;
  bool is_relro = relro && page >= ((object->base + relro->p_vaddr) & -page_size) &&
                  page < ((object->base + relro->p_vaddr + relro->p_memsz) & -page_size);
  bool writable = load->p_flags & PF_W && !is_relro;
  int protection = PROT_READ | (load->p_flags & PF_X ? PROT_EXEC : 0);
  if (!writable && mprotect((void *)page, page_size, protection | PROT_WRITE)) return false;
  STORE_RELEASE(*(uintptr_t *)address, value);
  return writable || !mprotect((void *)page, page_size, protection);
}

static size_t count_symbols(const struct sw_elf_object *object) {
  const uint32_t *hash = find_table(object, DT_HASH), *gnu = find_table(object, DT_GNU_HASH);
  if (hash || !gnu) return hash ? hash[1] : 0;
  const uint32_t *buckets = gnu + 4 + gnu[2] * (sizeof(uintptr_t) / 4), *chains = buckets + gnu[0];
  uint32_t last = 0;
  for (uint32_t i = 0; i < gnu[0]; i++) last = buckets[i] > last ? buckets[i] : last;
  if (last < gnu[1]) return 0;
  while (!(chains[last - gnu[1]] & 1)) last++;
  return last + 1;
}

const char *sw_get_soname(const struct sw_elf_object *object) {
  const ElfW(Dyn) *soname = find_dynamic_entry(object, DT_SONAME);
  const char *strings = find_table(object, DT_STRTAB);
  return soname && strings ? strings + soname->d_un.d_val : "";
}

bool sw_clear_soname(const struct sw_elf_object *object) {
  ElfW(Dyn) *soname = find_dynamic_entry(object, DT_SONAME);
  return !soname || patch_word(object, &soname->d_un.d_val, 0); /* offset 0 of a string table is the empty string */
}

bool sw_redirect_exports(const struct sw_elf_object *object, sw_symbol_resolver redirect, void *context) {
  ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
  const char *strings = find_table(object, DT_STRTAB);
  size_t count = count_symbols(object);
  if (!symbols || !strings || !count) return false;
  for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
    uintptr_t old_address = object->base + symbol->st_value,
              new_address = redirect(strings + symbol->st_name, old_address, context);
    if (new_address != old_address && !patch_word(object, &symbol->st_value, new_address - object->base)) return false;
  }
  return true;
}

void sw_make_export_indirect(const struct sw_elf_object *object, const char *name, uintptr_t (*resolver)(void)) {
  ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
  const char *strings = find_table(object, DT_STRTAB);
  for (size_t i = 0, count = count_symbols(object); i < count; i++) {
    if (strcmp(strings + symbols[i].st_name, name)) continue;
    union {
      ElfW(Sym) symbol;
      uintptr_t first_word; /* contains st_info */
    } original = {symbols[i]}, indirect = original;
    indirect.symbol.st_info = ELF64_ST_INFO(ELF64_ST_BIND(original.symbol.st_info), STT_GNU_IFUNC);
    if (!patch_word(object, &symbols[i], indirect.first_word) ||
        !patch_word(object, &symbols[i].st_value, (uintptr_t)resolver - object->base)) {
      patch_word(object, &symbols[i], original.first_word);
      patch_word(object, &symbols[i].st_value, original.symbol.st_value);
    }
    return;
  }
}

static bool redirect_slots(const struct sw_elf_object *object, int64_t table_tag, int64_t size_tag,
                           sw_symbol_resolver redirect, void *context) {
  const ElfW(Rela) *relocations = find_table(object, table_tag);
  const ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
  const char *strings = find_table(object, DT_STRTAB);
  const ElfW(Dyn) *size_entry = find_dynamic_entry(object, size_tag);
  if (!relocations || !symbols || !strings || !size_entry) return true;
  bool succeeded = true;
  for (const ElfW(Rela) *relocation = relocations;
       relocation < relocations + size_entry->d_un.d_val / sizeof *relocation; relocation++) {
    const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
    if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF || relocation->r_offset % sizeof(uintptr_t)) continue;
    uintptr_t *slot = (uintptr_t *)(object->base + relocation->r_offset);
    uintptr_t old_address = LOAD_RELAXED(*slot),
              new_address = redirect(strings + symbol->st_name, old_address, context);
    if (new_address != old_address) succeeded &= patch_word(object, slot, new_address);
  }
  return succeeded;
}

bool sw_redirect_imports(const struct sw_elf_object *object, sw_symbol_resolver redirect, void *context) {
  bool plt_succeeded = redirect_slots(object, DT_JMPREL, DT_PLTRELSZ, redirect, context);
  return redirect_slots(object, DT_RELA, DT_RELASZ, redirect, context) && plt_succeeded;
}

static int read_load_count(struct dl_phdr_info *info, size_t size, void *load_count) {
  (void)size;
  *(uint64_t *)load_count = info->dlpi_adds;
  return 1;
}

uint64_t sw_get_object_load_count(void) {
  uint64_t load_count = 0;
  dl_iterate_phdr(read_load_count, &load_count);
  return load_count;
}

struct object_list {
  bool (*filter)(const struct sw_elf_object *);
  struct sw_elf_object *objects;
  size_t count;
};

static int collect_object(struct dl_phdr_info *info, size_t size, void *context) {
  (void)size;
  struct object_list *object_list = context;
  struct sw_elf_object object = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
  if (object_list->filter && !object_list->filter(&object)) return 0;
  struct sw_elf_object *resized_objects = realloc(object_list->objects, (object_list->count + 1) * sizeof object);
  if (!resized_objects) return 1;
  object_list->objects = resized_objects;
  if ((object.path = strdup(object.path))) resized_objects[object_list->count++] = object;
  return 0;
}

void sw_visit_loaded_objects(bool (*filter)(const struct sw_elf_object *),
                             bool (*visit)(const struct sw_elf_object *, void *handle)) {
  struct object_list object_list = {filter, NULL, 0};
  dl_iterate_phdr(collect_object, &object_list);
  for (struct sw_elf_object *object = object_list.objects; object_list.count; object++, object_list.count--) {
    /* dlopen waits for a load in progress on another thread, whose pages must not be modified yet. */
    void *handle = dlopen(*object->path ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    bool is_same_object = handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map) && map->l_addr == object->base;
    if (!(is_same_object && visit(object, handle)) && handle) dlclose(handle);
    free((void *)object->path);
  }
  free(object_list.objects);
}

uintptr_t sw_replace_dlsym(const char *name, uintptr_t address, void *replacement) {
  return strcmp(name, "dlsym") ? address : (uintptr_t)replacement;
}
