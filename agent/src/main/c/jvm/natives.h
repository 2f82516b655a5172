/* Declarations shared by the files that implement the native methods of NativeCore.java. */
#ifndef SW_NATIVES_H
#define SW_NATIVES_H

#include <jni.h>

#include "util/string_buffer.h"

#define NATIVE(type, name, ...)                                                                     \
  EXPORT type JNICALL Java_io_stallwatch_jni_NativeCore_##name(__attribute__((unused)) JNIEnv *env, \
                                                               __attribute__((unused)) jclass core, ##__VA_ARGS__)

static inline struct sw_string_buffer copy_to_string_buffer(JNIEnv *env, jbyteArray bytes) {
  struct sw_string_buffer text = {(size_t)sw_min((*env)->GetArrayLength(env, bytes), sizeof text.bytes - 1), ""};
  (*env)->GetByteArrayRegion(env, bytes, 0, (jsize)text.length, (jbyte *)text.bytes);
  return text;
}

#endif
