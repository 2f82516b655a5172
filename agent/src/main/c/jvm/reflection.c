/* Native methods for the data that the reporter cannot obtain through Java APIs. Java threads; not signal-safe. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jvm/natives.h"

/* JNI bypasses access checks and, unlike opening a module, has no effect on the job. */
NATIVE(jlong, readLongField, jobject owner, jobject field) {
  return (*env)->GetLongField(env, owner, (*env)->FromReflectedField(env, field));
}

NATIVE(jobject, readObjectField, jobject owner, jobject field, jboolean is_static) {
  jfieldID id = (*env)->FromReflectedField(env, field);
  return is_static ? (*env)->GetStaticObjectField(env, owner, id) : (*env)->GetObjectField(env, owner, id);
}

NATIVE(jobject, invokeMethod, jobject owner, jobject method, jboolean is_static) {
  jmethodID id = (*env)->FromReflectedMethod(env, method);
  return is_static ? (*env)->CallStaticObjectMethod(env, owner, id) : (*env)->CallObjectMethod(env, owner, id);
}

NATIVE(jstring, demangleName, jbyteArray name) {
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NODELETE);
  char *(*demangle)(const char *, char *, size_t *, int *) = library ? dlsym(library, "__cxa_demangle") : NULL;
  char *demangled_name = demangle ? demangle(copy_to_string_buffer(env, name).bytes, NULL, NULL, &(int){0}) : NULL;
  jstring result = demangled_name ? (*env)->NewStringUTF(env, demangled_name) : NULL;
  free(demangled_name);
  if (library) dlclose(library);
  return result;
}

/*
 * Looks up `field` of `type` in gHotSpotVMStructs, HotSpot's table of its structures, whose layout is given by
 * exported variables.
 */
NATIVE(jlong, findHotSpotField, jbyteArray type, jbyteArray field) {
  enum { TABLE, STRIDE, TYPE, FIELD, IS_STATIC, OFFSET, ADDRESS, VARIABLE_COUNT };
  static const char *const names[VARIABLE_COUNT] = {"gHotSpotVMStructs",
                                                    "gHotSpotVMStructEntryArrayStride",
                                                    "gHotSpotVMStructEntryTypeNameOffset",
                                                    "gHotSpotVMStructEntryFieldNameOffset",
                                                    "gHotSpotVMStructEntryIsStaticOffset",
                                                    "gHotSpotVMStructEntryOffsetOffset",
                                                    "gHotSpotVMStructEntryAddressOffset"};
  void *jvm = dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!jvm) return -1;
  uint64_t value[VARIABLE_COUNT];
  int resolved_count = 0;
  for (const uint64_t *variable; resolved_count < VARIABLE_COUNT && (variable = dlsym(jvm, names[resolved_count]));)
    value[resolved_count++] = *variable;
  dlclose(jvm);
  if (resolved_count < VARIABLE_COUNT) return -1;
  struct sw_string_buffer requested_type = copy_to_string_buffer(env, type),
                          requested_field = copy_to_string_buffer(env, field);
  for (uint64_t row = value[TABLE]; row && *(char **)(row + value[TYPE]); row += value[STRIDE])
    if (!strcmp(*(char **)(row + value[TYPE]), requested_type.bytes) &&
        !strcmp(*(char **)(row + value[FIELD]), requested_field.bytes))
      return *(jlong *)(row + value[*(int32_t *)(row + value[IS_STATIC]) ? ADDRESS : OFFSET]);
  return -1;
}

/*
 * The headers of Linux 3.10 do not define this system call, although distribution kernels of that version support it.
 */
#if !defined SYS_memfd_create && defined __x86_64__
#define SYS_memfd_create 319
#elif !defined SYS_memfd_create && defined __aarch64__
#define SYS_memfd_create 279
#endif

NATIVE(jint, openMemoryFile, jbyteArray name) {
  enum { CLOSE_ON_EXEC = 1 };
  return (jint)syscall(SYS_memfd_create, copy_to_string_buffer(env, name).bytes, CLOSE_ON_EXEC);
}

NATIVE(void, closeMemoryFile, jint descriptor) { close(descriptor); }
