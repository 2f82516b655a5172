/* Passes JCuda's classes through Agent.transformClass by JVMTI. Runs on the JVM's threads; not signal-safe. */
#include "jvm/class_transformer.h"

#include <string.h>

#include "util/base.h"

static jclass transformer_class;
static jmethodID transform_method;

static void JNICALL transform_class(jvmtiEnv *jvmti, JNIEnv *env, jclass redefined, jobject loader, const char *name,
                                    jobject domain, jint size, const unsigned char *code, jint *new_size,
                                    unsigned char **new_code) {
  (void)redefined, (void)domain;
  if (!name || strncmp(name, "jcuda/", 6)) return;
  jbyteArray input = (*env)->NewByteArray(env, size);
  if (input) (*env)->SetByteArrayRegion(env, input, 0, size, (const jbyte *)code);
  jstring class_name = input ? (*env)->NewStringUTF(env, name) : NULL;
  jbyteArray output =
      class_name ? (*env)->CallStaticObjectMethod(env, transformer_class, transform_method, loader, class_name, input)
                 : NULL;
  if (!(*env)->ExceptionCheck(env) && output &&
      !(*jvmti)->Allocate(jvmti, (*env)->GetArrayLength(env, output), new_code))
    (*env)->GetByteArrayRegion(env, output, 0, *new_size = (*env)->GetArrayLength(env, output), (jbyte *)*new_code);
  (*env)->ExceptionClear(env);
}

/* Ignores a class that is being loaded, which the transformer for new classes has already seen. */
static void JNICALL transform_loaded_class(jvmtiEnv *jvmti, JNIEnv *env, jclass redefined, jobject loader,
                                           const char *name, jobject domain, jint size, const unsigned char *code,
                                           jint *new_size, unsigned char **new_code) {
  if (redefined) transform_class(jvmti, env, redefined, loader, name, domain, size, code, new_size, new_code);
}

static jvmtiError enable_hook(JNIEnv *env, jvmtiEnv *jvmti, jclass agent_class, jvmtiEventClassFileLoadHook hook) {
  transform_method =
      (*env)->GetStaticMethodID(env, agent_class, "transformClass", "(Ljava/lang/ClassLoader;Ljava/lang/String;[B)[B");
  if (!transform_method || (!transformer_class && !(transformer_class = (*env)->NewGlobalRef(env, agent_class))))
    return JVMTI_ERROR_INTERNAL;
  jvmtiEventCallbacks callbacks = {.ClassFileLoadHook = hook};
  return (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks)
             ?: (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, NULL);
}

void sw_transform_new_classes(JNIEnv *env, jvmtiEnv *jvmti, jclass agent_class) {
  enable_hook(env, jvmti, agent_class, transform_class);
}

/* The classes that JCudaProbe.java instruments. */
static bool is_entry_class(jvmtiEnv *jvmti, jclass type) {
  char *signature;
  if ((*jvmti)->GetClassSignature(jvmti, type, &signature, NULL)) return false;
  bool matches = !strcmp(signature, "Ljcuda/driver/JCudaDriver;") || !strcmp(signature, "Ljcuda/runtime/JCuda;");
  (*jvmti)->Deallocate(jvmti, (unsigned char *)signature);
  return matches;
}

/* The hook stays enabled, because another agent's retransformation starts again from the original class file. */
static jvmtiError retransform_classes(JNIEnv *env, jvmtiEnv *jvmti, jclass agent_class, jint count, jclass *classes) {
  return (*jvmti)->AddCapabilities(jvmti, &(jvmtiCapabilities){.can_retransform_classes = 1})
             ?: enable_hook(env, jvmti, agent_class, transform_loaded_class)
             ?: (*jvmti)->RetransformClasses(jvmti, count, classes);
}

EXPORT jint JNICALL Java_io_stallwatch_jni_ClassRetransformer_retransformJCuda(JNIEnv *env, jclass unused,
                                                                               jclass agent_class) {
  (void)unused;
  JavaVM *vm;
  jvmtiEnv *jvmti;
  jclass *classes;
  jint class_count, entry_count = 0;
  if ((*env)->GetJavaVM(env, &vm) || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2))
    return JVMTI_ERROR_NOT_AVAILABLE;
  jvmtiError error = (*jvmti)->GetLoadedClasses(jvmti, &class_count, &classes);
  if (error) return error;
  for (jint i = 0; i < class_count; i++) {
    if (is_entry_class(jvmti, classes[i]))
      classes[entry_count++] = classes[i];
    else
      (*env)->DeleteLocalRef(env, classes[i]);
  }
  if (entry_count) error = retransform_classes(env, jvmti, agent_class, entry_count, classes);
  (*jvmti)->Deallocate(jvmti, (unsigned char *)classes);
  if (!entry_count) (*jvmti)->DisposeEnvironment(jvmti);
  return error;
}
